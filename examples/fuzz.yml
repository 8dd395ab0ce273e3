# Copy this to .github/workflows/, and change BUILD and TESTS. Set the repository variable FUZZWRIGHT_GIT to the address
# that you cloned fuzzwright from. Raise TOOL to install it anew.
name: fuzz
on:
  pull_request:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  BUILD: make
  TESTS: make check
  NIGHTLY: 30m
  TOOL: fuzzwright-1
  FUZZWRIGHT_GIT: ${{ vars.FUZZWRIGHT_GIT }}
jobs:
  fuzz:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/cache@v4
        with:
          path: ~/fuzzwright
          key: ${{ env.TOOL }}
      - name: Install
        run: |
          git config --global --add safe.directory "$PWD"
          [ -d ~/fuzzwright ] || git clone --depth 1 "$FUZZWRIGHT_GIT" ~/fuzzwright
          ~/fuzzwright/ci/setup
          [ -d ~/fuzzwright/bin ] || cargo install --locked --path ~/fuzzwright --root ~/fuzzwright --target-dir "$RUNNER_TEMP/target"
          echo ~/fuzzwright/bin >>"$GITHUB_PATH"
          mkdir -p fuzz && touch fuzz/accepted.txt
      - uses: actions/cache/restore@v4
        with:
          path: fuzzwright-out
          key: workspace-${{ github.run_id }}
          restore-keys: workspace-
      - name: Check the change
        if: github.event_name == 'pull_request'
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          (cd "$RUNNER_TEMP/base" && fuzzwright capture --out lib.bc -- sh -ec "$BUILD")
          fuzzwright capture --out lib.bc -- sh -ec "$BUILD"
          fuzzwright run lib.bc --base "$RUNNER_TEMP/base/lib.bc" --accepted fuzz/accepted.txt
      - name: Fuzz
        if: github.event_name != 'pull_request'
        run: |
          fuzzwright capture --out lib.bc --tests "$TESTS" -- sh -ec "$BUILD"
          fuzzwright run lib.bc --time "$NIGHTLY" --accepted fuzz/accepted.txt
      - uses: actions/cache/save@v4
        if: always() && github.event_name != 'pull_request'
        with:
          path: fuzzwright-out
          key: workspace-${{ github.run_id }}
