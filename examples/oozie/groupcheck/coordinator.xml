<coordinator-app xmlns="uri:oozie:coordinator:0.5" name="groupcheck-daily" frequency="${coord:days(1)}"
                 start="${start}" end="${end}" timezone="Europe/Rome">
    <controls>
        <timeout>${coord:hours(12)}</timeout>
        <concurrency>1</concurrency>
    </controls>
    <datasets>
        <dataset name="inbox" frequency="${coord:days(1)}" initial-instance="${start}" timezone="Europe/Rome">
            <uri-template>${inbox}/${YEAR}-${MONTH}-${DAY}</uri-template>
        </dataset>
        <dataset name="outputs" frequency="${coord:days(1)}" initial-instance="${start}" timezone="Europe/Rome">
            <uri-template>${outputs}/${YEAR}-${MONTH}-${DAY}</uri-template>
            <done-flag>report.html</done-flag>
        </dataset>
    </datasets>
    <input-events>
        <data-in name="input" dataset="inbox"><instance>${coord:current(0)}</instance></data-in>
        <data-in name="previous" dataset="outputs"><instance>${coord:latest(0)}</instance></data-in>
    </input-events>
    <input-logic>
        <!-- Entities keep their ids from the last day that was finished. The first day has none to wait for. -->
        <and><data-in dataset="input"/><data-in name="last" dataset="previous" min="0"/></and>
    </input-logic>
    <output-events>
        <data-out name="output" dataset="outputs"><instance>${coord:current(0)}</instance></data-out>
    </output-events>
    <action>
        <workflow>
            <app-path>.</app-path>
            <configuration>
                <property><name>config</name><value>${coord:dataIn('input')}/config.json</value></property>
                <property><name>workingPath</name><value>${coord:dataOut('output')}</value></property>
                <property><name>previous</name><value>${coord:dataIn('last')}</value></property>
                <property><name>day</name><value>${coord:formatTime(coord:nominalTime(), 'yyyyMMdd')}</value></property>
            </configuration>
        </workflow>
    </action>
</coordinator-app>
