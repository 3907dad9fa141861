<?xml version="1.0" encoding="UTF-8"?>
<!-- Launched by its path in a checkout, this needs robaudio-ros on the PATH. -->
<launch>
  <arg name="parameters" default="$(dirname)/robaudio.yaml" description="A parameter file"/>
  <arg name="namespace" default="hearing" description="Where the topics and services appear"/>
  <arg name="reach" default="machine" description="Who can hear the microphone: machine or network"/>
  <arg name="audio" default="audio" description="The audio topic; whisper_ros reads /audio/in"/>

  <node exec="robaudio-ros" namespace="$(var namespace)" args="--reach $(var reach)" output="screen">
    <param from="$(var parameters)"/>
    <remap from="audio" to="$(var audio)"/>
  </node>
</launch>
