# Compares the agents' memory on the base branch with the pull request's, and fails if the edit does harm.
name: %{name}

# Not pull_request_target: the job runs the branch's code, so a fork must not be given secrets.
# No paths filter: a required check has to report on every pull request, and an unchanged memory costs no calls.
on:
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: %{name}-${{ github.event_name }}-${{ github.event.pull_request.number || github.event.merge_group.head_ref }}
  cancel-in-progress: true

jobs:
  trial:
    runs-on: ubuntu-latest
    env:
      SUITE: %{suite}
      MEMORY: %{memory}
      QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
    steps:
      # HEAD is the pull request merged into its base, so HEAD^1 is the base branch, whatever its name.
      # A merge queue's base can lie further back, so there the read-only token is kept to fetch it.
      - uses: actions/checkout@v6
        with:
          fetch-depth: %{depth}
          persist-credentials: ${{ github.event_name == 'merge_group' }}

      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"

      # Install here whatever else your agents need.
      - name: Install memtrial
        env:
          SOURCE: %{source}
        run: python -m pip install "${SOURCE:?Set the repository variable MEMTRIAL_INSTALL to the address of memtrial}"%{packages}

      # With the store, a later push reuses runs, and a job that is run again resumes.
      - name: Restore the store
        uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/memtrial-store
          key: %{name}.store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: %{name}.store-

      - name: Run the trial
        timeout-minutes: 60
%{secrets}        run: |
          mkdir -p "$RUNNER_TEMP/memtrial-store"
          reports="$RUNNER_TEMP/memtrial-reports"
          base="HEAD^1"
          if [ "${GITHUB_EVENT_NAME:-}" = merge_group ]; then
            base="$QUEUE_BASE"
            git fetch --quiet --no-tags --depth=1 origin "$base"
          fi
          treatment="./$MEMORY"
          [ -e "$treatment" ] || treatment=none # the pull request deletes it
          exec memtrial run "./$SUITE" --control "git:$base:$MEMORY" --treatment "$treatment" --blame \
            --db "$RUNNER_TEMP/memtrial-store/memtrial.db" --markdown "$GITHUB_STEP_SUMMARY" \
            --html "$reports/report.html" --json "$reports/report.json" --junit "$reports/junit.xml"

      - name: Explain missing secrets
        if: >-
          failure() && github.event_name == 'pull_request' &&
          (github.event.pull_request.head.repo.full_name != github.repository || github.actor == 'dependabot[bot]')
        run: |
          [ -e "$RUNNER_TEMP/memtrial-reports/report.json" ] || tee -a "$GITHUB_STEP_SUMMARY" <<'END'
          This pull request was not tested. GitHub gives the repository's secrets to neither forks nor Dependabot.
          If the log names a missing secret, review the change, then push it to a branch of this repository.
          END

      - name: Keep the store
        if: always()
        continue-on-error: true # a token that may not write the cache must not fail the gate
        uses: actions/cache/save@v5
        with:
          path: ${{ runner.temp }}/memtrial-store
          key: %{name}.store-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: %{name}-report-${{ github.run_attempt }}
          path: ${{ runner.temp }}/memtrial-reports
          if-no-files-found: ignore
