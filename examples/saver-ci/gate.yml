# For a checkpointer's repository: copy it to .github/workflows/, and set SAVER and THAWLINE.
# It gates the target branch first, so that only what the pull request adds can fail it.
name: Checkpointer gate

on: pull_request

permissions:
  contents: read

env:
  SAVER: tests/factory.py:make
  # A repository variable that holds thawline's git URL, as git+https://...
  THAWLINE: ${{ vars.THAWLINE_URL }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install --editable . "$THAWLINE"

      # Exit code 1 means findings, which is what a baseline is for.
      - name: Gate the target branch
        run: >-
          thawline gate --saver "$SAVER" --time 120 --max-findings 50
          --corpus "$RUNNER_TEMP/base" --json "$RUNNER_TEMP/base.json" || [ $? = 1 ]

      - uses: actions/checkout@v7
      - run: pip install --editable .
      - name: Gate the pull request
        run: >-
          thawline gate --saver "$SAVER" --baseline "$RUNNER_TEMP/base.json"
          --corpus cases --json report.json

      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: thawline-gate
          path: |
            report.json
            cases/
