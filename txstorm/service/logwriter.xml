<?xml version="1.0" encoding="UTF-8"?>
<!-- For Storm's LogWriter, in a topology with JVMs: where its child's standard streams go. -->
<Configuration>
  <Appenders>
    <RollingFile name="file" fileName="artifacts/worker.log.err"
                 filePattern="artifacts/worker.log.err.%i.gz" createOnDemand="true">
      <PatternLayout pattern="%m%n"/>
      <SizeBasedTriggeringPolicy size="100 MB"/>
      <DefaultRolloverStrategy max="4"/>
    </RollingFile>
  </Appenders>
  <Loggers>
    <Root level="info"><AppenderRef ref="file"/></Root>
  </Loggers>
</Configuration>
