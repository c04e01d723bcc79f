# Fuzzes every night, and carries each corpus over to the next. See docs/nightly.md.
# It never writes a baseline: a new finding fails every night until someone fixes or accepts it.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  fuzz:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: unguarded
            arguments: approval --baseline .github/baselines/approval.json
          - name: advisory-lock
            arguments: approval --guard advisory-lock --faults overlap,retry
          - name: once
            arguments: >-
              approval --guard once
              --faults overlap,retry,crash,saver-error,lease-expiry,clock-skew,partition,other-thread,slow,drain
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      # Without constraints.txt, so that a new release of LangGraph is fuzzed the night it appears.
      - run: pip install .

      # A cache is never overwritten, so each run saves its own and restores the newest.
      - uses: actions/cache/restore@v6
        id: corpus
        with:
          path: .thawline
          key: thawline/${{ matrix.name }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: thawline/${{ matrix.name }}/

      # With exec, the signal of a cancelled run reaches thawline, which then writes its reports.
      - name: Fuzz
        run: >-
          exec thawline fuzz ${{ matrix.arguments }} --time 1800 --jobs "$(nproc)"
          --json report.json --junit report.xml --html report.html
          --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/cache/save@v6
        if: always()
        with:
          path: .thawline
          key: ${{ steps.corpus.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: thawline-${{ matrix.name }}
          include-hidden-files: true
          path: |
            report.*
            .thawline/
