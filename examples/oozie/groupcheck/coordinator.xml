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
        </dataset>
    </datasets>
    <input-events>
        <data-in name="input" dataset="inbox"><instance>${coord:current(0)}</instance></data-in>
    </input-events>
    <output-events>
        <data-out name="output" dataset="outputs"><instance>${coord:current(0)}</instance></data-out>
    </output-events>
    <action>
        <workflow>
            <app-path>.</app-path>
            <configuration>
                <property><name>config</name><value>${coord:dataIn('input')}/config.json</value></property>
                <property><name>workingPath</name><value>${coord:dataOut('output')}</value></property>
                <property><name>day</name><value>${coord:formatTime(coord:nominalTime(), 'yyyyMMdd')}</value></property>
            </configuration>
        </workflow>
    </action>
</coordinator-app>
