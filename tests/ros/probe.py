"""Another program on the robot: it relays topics and services to a test, as JSON lines.

Usage: probe.py NAMESPACE. Lines in: ["subscribe", type, topic, qos], ["publish", type, topic, qos,
fields] and ["call", type, service, fields]. Lines out: [topic or service, Unix time, fields].
"""

import array
import importlib
import json
import queue
import sys
import threading
import time

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

QOS = {
    "reliable": QoSProfile(depth=1000),
    "latched": QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    "sensor": qos_profile_sensor_data,
}


def plain(value):
    if isinstance(value, bytes | array.array):
        return list(value)
    return {name: getattr(value, name) for name in value.get_fields_and_field_types()}


def filled(message, fields):
    for name, value in fields.items():
        if isinstance(value, dict):
            filled(getattr(message, name), value)
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            item = message.get_fields_and_field_types()[name].removeprefix("sequence<")[:-1]
            item_type = find(item.replace("/", ".msg."))
            setattr(message, name, [filled(item_type(), each) for each in value])
        else:
            setattr(message, name, value)
    return message


def find(name):
    module, _, member = name.rpartition(".")
    return getattr(importlib.import_module(module), member)


def relay(name, message):
    print(json.dumps([name, time.time(), message], default=plain), flush=True)


def subscribe(kind, topic, qos):
    node.create_subscription(kind, topic, lambda message: relay(topic, message), QOS[qos])


def publish(kind, topic, qos, fields):
    if topic not in ends:
        ends[topic] = node.create_publisher(kind, topic, QOS[qos])
        while not ends[topic].get_subscription_count():
            rclpy.spin_once(node, timeout_sec=0.01)
    ends[topic].publish(filled(kind(), fields))
    relay(topic, None)


def call(kind, service, fields):
    if service not in ends:
        ends[service] = node.create_client(kind, service)
        ends[service].wait_for_service()
    answer = ends[service].call_async(filled(kind.Request(), fields))
    answer.add_done_callback(lambda done: relay(service, done.result()))


if __name__ == "__main__":
    rclpy.init(args=[])
    node, ends, orders = rclpy.create_node("probe", namespace=sys.argv[1]), {}, queue.Queue()
    threading.Thread(target=lambda: [*map(orders.put, sys.stdin)], daemon=True).start()
    relay("ready", None)
    while True:
        rclpy.spin_once(node, timeout_sec=0.02)
        while not orders.empty():
            verb, kind, *arguments = json.loads(orders.get())
            {"subscribe": subscribe, "publish": publish, "call": call}[verb](find(kind), *arguments)
