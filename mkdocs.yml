# `make docs` builds the manual in build/site. The site loads nothing from the network.
site_name: txstorm
site_dir: build/site
use_directory_urls: false
exclude_docs: /tools/
hooks: [docs/tools/hooks.py]

# A broken link or anchor, or a page that is missing from `nav`, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
extra:
  generator: false
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Start: README.md
  - Guide:
      - guide/tutorial.md
      - guide/project.md
      - guide/topologies.md
      - guide/values.md
      - guide/failures.md
      - guide/state.md
      - guide/windows.md
      - guide/joins.md
      - guide/files.md
      - guide/kafka.md
      - guide/sql.md
      - guide/writing-a-connector.md
      - guide/async.md
      - guide/batching.md
      - guide/checking.md
      - guide/testing.md
      - guide/running.md
      - guide/scripts.md
      - guide/watching.md
      - guide/machines.md
      - guide/systemd.md
      - guide/embedding.md
      - guide/cluster.md
      - guide/secured.md
      - guide/java.md
      - guide/streamparse.md
      - guide/transports.md
      - guide/writing-a-transport.md
      - guide/interop.md
      - guide/debugging.md
      - guide/wire.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/exit-statuses.md
      - reference/components.md
      - reference/values.md
      - reference/api.md
      - reference/harnesses.md
      - reference/guarantees.md
      - reference/checkpoint-format.md
      - reference/limits.md
      - reference/process.md
      - reference/monitoring.md
      - reference/cluster.md
      - reference/storm-versions.md
      - reference/streamparse.md
      - reference/transports.md
      - reference/link-errors.md
      - reference/benchmarks.md
      - reference/glossary.md
  - Internals:
      - internals/code.md
      - internals/tuple-path.md
      - internals/native-protocol.md
      - internals/checkpoints.md
      - internals/values.md
      - internals/storm-protocol.md
      - internals/wire.md
      - internals/supervisor.md
      - internals/changes.md
      - internals/chaos.md
