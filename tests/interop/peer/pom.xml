<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves one Storm release's jars. build.sh names the release and compiles the peer. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>txstorm</groupId>
  <artifactId>interop-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>${storm.artifact}</artifactId>
      <version>${storm.version}</version>
      <exclusions>
        <!-- Not on Maven Central, and only the web UI needs it. -->
        <exclusion>
          <groupId>ring-cors</groupId>
          <artifactId>ring-cors</artifactId>
        </exclusion>
        <!-- Its version ranges send Maven to other repositories, and the peer runs without it. -->
        <exclusion>
          <groupId>org.bouncycastle</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.11.0</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>2.8</version>
      </plugin>
    </plugins>
  </build>
</project>
