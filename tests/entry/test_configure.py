import sys

import pytest
from pyspark import SparkContext
from pyspark.sql import SparkSession

import stoker
from stoker.launch import session
from stoker.launch.errors import StokerError
from stoker.launch.properties import PLUGIN
from stoker.settings import SettingError


@pytest.fixture
def jvm(monkeypatch):
    """The properties that a JVM would have once started. `getOrCreate` returns what it would start a session with."""
    properties = {}
    monkeypatch.setattr(SparkContext, "_active_spark_context", None)
    monkeypatch.setattr(SparkContext, "_gateway", None)
    monkeypatch.setattr(session, "_jvm_properties", lambda own: properties)
    monkeypatch.setattr(session, "_add_to_driver", lambda jar: None)
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", lambda self: dict(self._options))
    return properties


pytestmark = pytest.mark.usefixtures("machine", "jvm")


def test_adds_to_the_builder_and_is_idempotent(machine):
    builder = SparkSession.builder.config("spark.jars", "a.jar").config("spark.sql.extensions", "my.Extension")
    assert stoker.configure(builder) is builder
    expected = {
        "spark.jars": f"a.jar,{machine.jar}",
        "spark.plugins": PLUGIN,
        "spark.sql.extensions": "my.Extension",
        "spark.stoker.python": sys.executable,
    }
    assert builder._options == expected
    assert stoker.configure(builder).getOrCreate() == builder.getOrCreate() == expected


def test_keeps_what_is_set_afterwards(machine):
    later = {"spark.jars": "a.jar", "spark.plugins": "my.Plugin", "spark.executor.memoryOverhead": "1g"}
    assert stoker.configure(SparkSession.builder).config(map=later).getOrCreate() == {
        "spark.jars": f"a.jar,{machine.jar}",
        "spark.plugins": f"my.Plugin,{PLUGIN}",
        "spark.executor.memoryOverhead": "1g",
        "spark.stoker.python": sys.executable,
    }


def test_keeps_the_defaults_file_and_the_submit_arguments(machine, monkeypatch):
    machine.defaults("spark.plugins my.Plugin")
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--jars 'my lib.jar' pyspark-shell")
    options = stoker.configure(SparkSession.builder)._options
    assert options["spark.plugins"] == f"my.Plugin,{PLUGIN}"
    assert options["spark.jars"] == f"my lib.jar,{machine.jar}"


def test_keeps_the_jars_that_only_the_jvm_knows(machine, jvm):
    builder = stoker.configure(SparkSession.builder.config("spark.jars.packages", "my:package:1"))
    jvm["spark.jars"] = "file:///ivy/package.jar"
    assert builder.getOrCreate()["spark.jars"] == f"file:///ivy/package.jar,{machine.jar}"


def test_bad_setting(machine):
    with pytest.raises(SettingError, match=r"Did you mean spark\.stoker\.minInputBytes"):
        stoker.configure(SparkSession.builder.config("spark.stoker.minInputByte", 0))
    with pytest.raises(SettingError, match="true or false"):
        stoker.configure(SparkSession.builder).config("spark.stoker.enabled", "yes").getOrCreate()
    machine.defaults("spark.stoker.engine steam")
    with pytest.raises(SettingError, match="steam"):
        stoker.configure(SparkSession.builder)


def test_no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(StokerError, match="Java was not found"):
        stoker.configure(SparkSession.builder)


def test_a_job_under_spark_submit_never_fails_for_want_of_java(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "0")
    assert stoker.configure(SparkSession.builder).getOrCreate() == {}
    assert "Java was not found" in caplog.text


def test_a_bridge_that_does_not_compile_gets_one_try_and_one_warning(machine, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_COMPILE_ERROR", "error")
    builder = stoker.configure(SparkSession.builder.config("spark.jars", "a.jar"))
    assert stoker.configure(builder).getOrCreate() == {"spark.jars": "a.jar"}
    (warning,) = caplog.messages
    assert "plain Spark" in warning
    assert machine.builds == 1


def test_connect_client_is_left_alone(caplog):
    builder = SparkSession.builder.remote("local")
    assert stoker.configure(builder).getOrCreate() == {"spark.remote": "local"}
    assert "Spark Connect" in caplog.text
