import sys

import javaproperties
import pytest

from stoker.launch.properties import PLUGIN
from tests.entry.processes import STOKER, run


def test_prints_only_the_properties(machine, cli):
    outcome = cli("conf")
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.splitlines() == [
        "spark.plugins io.stoker.StokerPlugin",
        f"spark.jars {machine.jar}",
        f"spark.stoker.python {sys.executable}",
    ]


def test_merges_the_defaults_file(machine, cli):
    machine.defaults(
        "# spark.jars commented.jar\n"
        "spark.jars = a.jar, \\\n  b c.jar  \n"
        "spark.plugins:\tmy.Plugin\n"
        "spark.stoker.python /opt/é\\\\x/my python\n"
    )
    assert javaproperties.loads(cli("conf").out) == {
        "spark.plugins": f"my.Plugin,{PLUGIN}",
        "spark.jars": f"a.jar,b c.jar,{machine.jar}",
        "spark.stoker.python": "/opt/é\\x/my python",
    }


def test_reads_spark_conf_dir(machine, cli, tmp_path, monkeypatch):
    machine.defaults("spark.plugins ignored.Plugin")
    (tmp_path / "spark-defaults.conf").write_text("spark.plugins my.Plugin")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert f"spark.plugins my.Plugin,{PLUGIN}\n" in cli("conf").out


def test_appending_again_replaces_an_old_bridge(machine, cli):
    machine.defaults("spark.jars a.jar")
    first = cli("conf").out
    machine.defaults(first)
    assert cli("conf").out == first
    machine.jar.unlink()
    machine.install("4.2.0")
    assert javaproperties.loads(cli("conf").out)["spark.jars"] == f"a.jar,{machine.jar}"


def test_odd_cache_path_becomes_a_uri(machine, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache #1"))
    location = javaproperties.loads(cli("conf").out)["spark.jars"]
    assert location.startswith(f"file://{tmp_path}/my%20cache%20%231/stoker/")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("spark.stoker.enabeld true", "Did you mean spark.stoker.enabled?"),
        ("spark.stoker.minInputBytes lots", "must be a size"),
        ("spark.app.name \\uZZZZ", "spark-defaults.conf is invalid"),
    ],
)
def test_bad_defaults(machine, cli, line, message):
    machine.defaults(line)
    assert message in cli("conf").refused()


def test_unknown_spark_gets_a_warning_and_no_properties(machine):
    machine.install("3.3.0")
    done = run(*STOKER, "conf")
    (warning,) = done.stderr.splitlines()
    assert done.stdout == ""
    assert "plain Spark" in warning
    assert "Spark 3.3.0" in warning
