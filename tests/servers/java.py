"""A Java runtime and jars from Maven Central, using the machine's tools where they will do."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.servers import cache, conda, process

OLDEST_JAVA = 17

POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>podwire</groupId><artifactId>test-servers</artifactId><version>0</version>
  <packaging>pom</packaging>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


@functools.cache
def home() -> Path:
    return _installed_home() or _toolchain() / "lib" / "jvm"


def jars(name: str, artifacts: list[str]) -> Path:
    """A cached directory of `group:artifact:version` jars and their runtime dependencies."""

    def fill(directory: Path) -> None:
        pom = directory / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*a.split(":")) for a in artifacts)))
        command = [
            shutil.which("mvn") or _toolchain() / "bin" / "mvn",
            "--batch-mode",
            "--quiet",
            "--update-snapshots",  # or Maven remembers a failed download for a day
            f"--file={pom}",
            f"-Dmaven.repo.local={cache.root() / 'maven'}",
            "-DincludeScope=runtime",
            f"-DoutputDirectory={directory}",
            "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
        ]
        environment = os.environ | {"JAVA_HOME": str(home())}
        process.run(f"fetching {name} with Maven", command, environment)

    return cache.directory(name, fill)


def _installed_home() -> Path | None:
    java = shutil.which("java")
    if java is None:
        return None
    report = subprocess.run(
        [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True
    ).stderr
    version = re.search(r"java\.specification\.version = (\d+)", report)
    location = re.search(r"java\.home = (.+)", report)
    if version and location and int(version[1]) >= OLDEST_JAVA:
        return Path(location[1])
    return None


def _toolchain() -> Path:
    return conda.environment("openjdk-21-maven-3", ["openjdk 21.*", "maven 3.*"])
