name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Install PyTorch for the CPU
        run: |
          python -m venv .venv
          .venv/bin/pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: bash .ci/run
      # After the checks, since a long address can make a line longer than the formatter allows.
      - name: Build the book with this repository's address
        if: matrix.python == '3.13' && github.event_name == 'push'
        run: |
          .venv/bin/python book/address.py "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" colab
          make book
      - if: matrix.python == '3.13' && github.event_name == 'push'
        uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - if: matrix.python == '3.13' && github.event_name == 'push'
        uses: actions/upload-artifact@v6
        with:
          name: notebooks
          path: notebooks

  # Colab opens a notebook from GitHub itself, so the ones with the address need a branch.
  colab:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: notebooks
          path: notebooks
      - env:
          TOKEN: ${{ github.token }}
        run: |
          git init --quiet --initial-branch colab
          git add notebooks
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com \
            commit --quiet --message "Notebooks of $GITHUB_SHA"
          git push --force "https://x-access-token:$TOKEN@github.com/$GITHUB_REPOSITORY" colab

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
