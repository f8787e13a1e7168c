<workflow-app xmlns="uri:oozie:workflow:1.0" name="groupcheck">
    <parameters>
        <property><name>config</name></property>
        <property><name>workingPath</name></property>
        <property><name>day</name></property>
        <property><name>numPartitions</name><value>2</value></property>
        <property><name>driverMemory</name><value>2g</value></property>
        <property><name>maxDrift</name><value>0.25</value></property>
        <property><name>maxSplitShare</name><value>0.5</value></property>
        <property><name>maxJoinShare</name><value>0.3</value></property>
    </parameters>

    <start to="find_jobs"/>

    <action name="find_jobs">
        <shell xmlns="uri:oozie:shell-action:1.0">
            <exec>find-jobs.sh</exec>
            <file>find-jobs.sh</file>
            <capture-output/>
        </shell>
        <ok to="begin"/>
        <error to="mark_failed"/>
    </action>

    <fork name="begin">
        <path start="clear_marks"/>
        <path start="build_groups"/>
    </fork>

    <action name="clear_marks">
        <fs><delete path="${workingPath}.{done,failed}-${day}"/></fs>
        <ok to="begun"/>
        <error to="mark_failed"/>
    </action>

    <action name="build_groups">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/build_groups.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
            <arg>--config=${config}</arg>
        </spark>
        <ok to="begun"/>
        <error to="mark_failed"/>
    </action>

    <join name="begun" to="has_model"/>

    <decision name="has_model">
        <switch>
            <case to="dataset_for_model">${not empty wf:conf('model')}</case>
            <default to="build_dataset"/>
        </switch>
    </decision>

    <action name="dataset_for_model">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/build_dataset.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
            <arg>--model=${model}</arg>
        </spark>
        <ok to="score_with_model"/>
        <error to="mark_failed"/>
    </action>

    <action name="score_with_model">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/score.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
            <arg>--model=${model}</arg>
        </spark>
        <ok to="repair"/>
        <error to="mark_failed"/>
    </action>

    <action name="build_dataset">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/build_dataset.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
        </spark>
        <ok to="train"/>
        <error to="mark_failed"/>
    </action>

    <action name="train">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/train.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
        </spark>
        <ok to="score"/>
        <error to="mark_failed"/>
    </action>

    <action name="score">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/score.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
        </spark>
        <ok to="repair"/>
        <error to="mark_failed"/>
    </action>

    <action name="repair">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/repair.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>${empty wf:conf('previous') ? '--keepIds=true' : concat('--previous=', wf:conf('previous'))}</arg>
            <arg>--maxDrift=${maxDrift}</arg>
            <arg>--maxSplitShare=${maxSplitShare}</arg>
            <arg>--maxJoinShare=${maxJoinShare}</arg>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
        </spark>
        <ok to="report"/>
        <error to="mark_failed"/>
    </action>

    <action name="report">
        <spark xmlns="uri:oozie:spark-action:1.0">
            <master>yarn</master>
            <jar>file://${wf:actionData('find_jobs')['jobs']}/report.py</jar>
            <spark-opts>--driver-memory ${driverMemory}</spark-opts>
            <arg>--workingPath=${workingPath}</arg>
            <arg>--numPartitions=${numPartitions}</arg>
        </spark>
        <ok to="mark_done"/>
        <error to="mark_failed"/>
    </action>

    <action name="mark_done">
        <fs><touchz path="${workingPath}.done-${day}"/></fs>
        <ok to="end"/>
        <error to="failed"/>
    </action>

    <action name="mark_failed">
        <fs><touchz path="${workingPath}.failed-${day}"/></fs>
        <ok to="failed"/>
        <error to="failed"/>
    </action>

    <kill name="failed">
        <message>${wf:lastErrorNode()} failed: ${wf:errorMessage(wf:lastErrorNode())}</message>
    </kill>

    <end name="end"/>
</workflow-app>
