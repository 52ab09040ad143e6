<?xml version="1.0" encoding="UTF-8"?>
<!-- For the JVM workers. Storm's own file is not in its jars, and also sends to syslog. -->
<configuration>
  <properties>
    <property name="log">${sys:workers.artifacts}/${sys:storm.id}/${sys:worker.port}/worker.log</property>
  </properties>
  <appenders>
    <RollingFile name="file" fileName="${log}" filePattern="${log}.%i">
      <PatternLayout pattern="%d %p %c{1.} %m%n"/>
      <SizeBasedTriggeringPolicy size="20 MB"/>
    </RollingFile>
  </appenders>
  <loggers>
    <root level="info"><appender-ref ref="file"/></root>
  </loggers>
</configuration>
