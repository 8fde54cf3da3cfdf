name: no-grad-lint
description: Review a pull request's use of no_grad_set, and fail until its whitelist entries are approved.

inputs:
  token:
    description: Lets gh list the pull request's reviews. no-grad-lint itself never sees it.
    default: ${{ github.token }}
  paths:
    description: The folders or files to review, one to a line. The whole repository by default.
    default: ""
  strict:
    description: Set to "true" to fail on warnings too.
    default: "false"

# Values reach the scripts through the environment alone, never as text in a shell line.
runs:
  using: composite
  steps:
    - name: Install no-grad-lint
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        python3 -I -m venv no-grad-lint
        no-grad-lint/bin/python -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - name: List the reviews
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: |
        if [ -z "$NUMBER" ]; then
          echo "::error::no-grad-lint needs a pull_request or pull_request_review event"
          exit 2
        fi
        gh api --paginate "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/reviews" > "$RUNNER_TEMP/no-grad-lint/reviews.json"

    - name: Review the change
      shell: bash
      env:
        BASE: ${{ github.event.pull_request.base.ref }}
        HEAD: ${{ github.event.pull_request.head.sha }}
        PATHS: ${{ inputs.paths }}
        STRICT: ${{ inputs.strict }}
      run: |
        home="$RUNNER_TEMP/no-grad-lint"
        args=(--base "refs/remotes/origin/$BASE" --head "$HEAD" --reviews - --cache-dir "$home/cache")
        if [ "$STRICT" = true ]; then args+=(--strict); fi
        args+=(--)
        while IFS= read -r path; do
          if [ -n "$path" ]; then args+=("$path"); fi
        done <<< "$PATHS"
        review() { "$home/bin/no-grad-lint" review --format "$1" "${args[@]}" < "$home/reviews.json"; }
        review markdown >> "$GITHUB_STEP_SUMMARY" || [ $? -eq 1 ]
        review github
