site_name: frauddesk
site_description: Fraud detection with an honest backtest, priced in money and analyst time
strict: true
use_directory_urls: false # so that the site also opens from a folder
hooks: [scripts/site_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the theme would fetch its fonts from the network
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Overview: index.md
  - Guide:
      - guide/tutorial.md
      - guide/rollout.md
      - guide/data.md
      - guide/backtest.md
      - guide/rules.md
      - guide/guards.md
      - guide/challenge.md
      - guide/improve.md
      - guide/serve.md
      - guide/processors.md
      - guide/policy.md
      - guide/review.md
      - guide/results.md
      - guide/drill.md
      - guide/monitor.md
      - guide/refit.md
      - guide/production.md
      - guide/spark.md
      - guide/notebooks.md
      - guide/mlflow.md
      - guide/rings.md
      - guide/chain.md
      - guide/pitfalls.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/http.md
      - reference/data.md
      - reference/audit.md
      - reference/features.md
      - reference/models.md
      - reference/rules.md
      - reference/guards.md
      - reference/challenge.md
      - reference/policy.md
      - reference/backtest.md
      - reference/summary.md
      - reference/compare.md
      - reference/service.md
      - reference/processors.md
      - reference/desk.md
      - reference/results.md
      - reference/deployment.md
      - reference/drill.md
      - reference/monitor.md
      - reference/refit.md
      - reference/spark.md
      - reference/graph.md
      - reference/chain.md
  - About:
      - benchmarks.md
      - glossary.md
      - architecture.md
      - CHANGELOG.md
      - CONTRIBUTING.md
      - SECURITY.md
