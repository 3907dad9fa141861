"""Build both packages called audio_common_msgs into FOLDER/<owner>: neither is on PyPI.

The definitions restate the fields that robaudio uses. ROS's own generators do the rest, so the
types are checked and serialised as on a robot. Usage: build_messages.py ROS_PREFIX FOLDER
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
from rosidl_adapter.msg import convert_msg_to_idl
from rosidl_generator_c.cli import GenerateC
from rosidl_generator_py.cli import GeneratePython
from rosidl_typesupport_c.cli import GenerateCTypesupport
from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

NAME = "audio_common_msgs"
DEFINITIONS = {
    "ros-drivers": {
        "AudioData": "uint8[] data",
        "AudioDataStamped": "std_msgs/Header header, AudioData audio",
        "AudioInfo": "uint8 channels, uint32 sample_rate, string sample_format, uint32 bitrate, "
        "string coding_format",
    },
    "mgonzs13": {
        "AudioData": "float32[] float32_data, int32[] int32_data, int16[] int16_data, "
        "int8[] int8_data, uint8[] uint8_data",
        "AudioInfo": "uint8 format, int32 channels, int32 rate, int32 chunk",
        "Audio": "AudioData audio_data, AudioInfo info",
        "AudioStamped": "std_msgs/Header header, Audio audio",
    },
}
GENERATORS = (  # called directly: the wheels register each with `rosidl` twice, which it refuses
    GenerateC,
    GeneratePython,
    GenerateCTypesupport,
    GenerateFastRTPSCTypesupport,
    GenerateIntrospectionCTypesupport,
)
SUPPORTS = ("fastrtps_c", "introspection_c")


def build(prefix: Path, folder: Path, definitions: dict[str, str]) -> None:
    work, package = folder / "build", folder / NAME
    (work / "msg").mkdir(parents=True)
    for name, fields in definitions.items():
        (work / f"msg/{name}.msg").write_text(fields.replace(", ", "\n"))
        convert_msg_to_idl(work, NAME, Path(f"msg/{name}.msg"), work / "msg")
    files = [f"{work}:msg/{name}.idl" for name in definitions]
    for generator in GENERATORS:
        generator(NAME).generate(NAME, files, [prefix / "share"], package)
    (package / "__init__.py").touch()

    sources = [*package.glob("msg/**/*.c*"), *package.glob("*.rosidl_typesupport_c.c")]
    headers = folder, prefix / "include", *(prefix / "include").iterdir(), np.get_include()
    includes = [f"-I{path}" for path in (*headers, sysconfig.get_path("include"))]
    patterns = "librosidl_*_c.so", "libstd_msgs__*_c.so", "libstd_msgs__*_py.so", "libfastcdr.so"
    libraries = [path for pattern in patterns for path in (prefix / "lib").glob(pattern)]
    module = package / f"{NAME}_s__rosidl_typesupport_c.so"
    command = "cc", "-shared", "-fPIC", "-w", *includes, *sources, *libraries, "-lstdc++"
    subprocess.run([*command, "-o", module], check=True)
    for support in SUPPORTS:
        (folder / f"lib{NAME}__rosidl_typesupport_{support}.so").symlink_to(module)


if __name__ == "__main__":
    prefix, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    for owner, definitions in DEFINITIONS.items():
        build(prefix, folder / owner, definitions)
