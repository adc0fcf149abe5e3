# Checks each pull request, and publishes the DAGs of main. This file is yours: `stillair update` leaves it alone.
# Publishing needs the repository variables STILLAIR_ROLE_ARN and STILLAIR_REGION. Stillair's docs/how-to/deploy.md has the role.
name: Stillair

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

defaults:
  run:
    working-directory: FOLDER_OF_PROJECT

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project's Stillair and libraries
        run: pip install -r shared/stillair.txt && stillair install
      - name: Check that the template follows the settings
        run: stillair update --check
      - name: Load the DAG files
        run: stillair dags check dags
        env:
          STILLAIR_ENV: NAME_OF_ENVIRONMENT

  publish:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    concurrency: stillair-publish
    permissions:
      contents: read
      # With this token the job takes the role, so no key is stored.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that there is a role to publish with
        run: |
          if [ -z "$ROLE" ] || [ -z "$REGION" ]; then
            echo "::error::Nothing was published. Set the repository variables STILLAIR_ROLE_ARN and STILLAIR_REGION."
            exit 1
          fi
        env:
          ROLE: ${{ vars.STILLAIR_ROLE_ARN }}
          REGION: ${{ vars.STILLAIR_REGION }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project's Stillair and libraries
        run: pip install -r shared/stillair.txt && stillair install
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.STILLAIR_ROLE_ARN }}
          aws-region: ${{ vars.STILLAIR_REGION }}
      - name: Publish the DAGs
        run: stillair dags publish dags
        env:
          STILLAIR_ENV: NAME_OF_ENVIRONMENT
