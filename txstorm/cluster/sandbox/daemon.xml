<?xml version="1.0" encoding="UTF-8"?>
<!-- For Storm's daemons. The log viewer finds their folder by the appender named A1. -->
<configuration>
  <properties>
    <property name="log">${sys:storm.log.dir}/${sys:logfile.name}</property>
  </properties>
  <appenders>
    <RollingFile name="A1" fileName="${log}" filePattern="${log}.%i">
      <PatternLayout pattern="%d %p %c{1.} %m%n"/>
      <SizeBasedTriggeringPolicy size="20 MB"/>
    </RollingFile>
  </appenders>
  <loggers>
    <root level="info"><appender-ref ref="A1"/></root>
  </loggers>
</configuration>
