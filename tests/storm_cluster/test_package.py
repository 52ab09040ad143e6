from storm_cluster.harness import until

PROJECT = {
    "pyproject.toml": '[project]\nname = "etl"\ndependencies = ["iniconfig", "txstorm"]\n',
    "notes.txt": "This is no part of the package.",
    "common.py": "GREETING = 'hello from'",
    "etl/__init__.py": "",
    "etl/source.py": """
        import iniconfig
        from common import GREETING
        from txstorm import Spout

        class Source(Spout):
            def initialize(self, conf, context):
                print(GREETING, __name__)

            def next_tuple(self):
                pass
        """,
    "etl/daily.py": """
        from txstorm import Topology
        from .source import Source

        class Daily(Topology):
            source = Source.spec()
        """,
}


def test_a_topology_inside_a_package(cluster):
    (cluster.folder / "etl").mkdir()
    for file, text in PROJECT.items():
        cluster.write(file, text)
    cluster.txstorm("submit", "etl.daily:Daily")
    until(lambda: "hello from etl.source" in cluster.logs("daily"), lambda: cluster.logs("daily"))
    (app,) = cluster.sandbox.glob("local/**/stormdist/daily-*/resources/app")
    assert {path.name for path in app.iterdir()} - {"__pycache__"} == {"common.py", "etl"}
    cluster.txstorm("kill", "daily", "--wait=0")
