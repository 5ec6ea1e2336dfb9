# The book's targets. The Makefile that includes this defines BIN and INSTALLED.
.PHONY: address book browser-test demo integration-test lab notebooks vendor

BUILD_BOOK = $(BIN)/jupyter-book build .
FRONT_PAGE = $(CURDIR)/_build/html/index.html
DEMO = runs/demo

## demo: train four methods on the shipped digits, print their table and build the book
demo: $(INSTALLED) vendor
	@rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/papermill notebooks/01_quick_start.ipynb $(DEMO)/quick_start.ipynb \
		-r results_dir $(DEMO) --log-level WARNING
	@$(BIN)/python -c 'from clnb import report; print(report.table(report.load("$(DEMO)")))' \
		> $(DEMO)/table.txt
	@echo; cat $(DEMO)/table.txt; echo; echo "Building the book..."
	@$(BUILD_BOOK) -q > $(DEMO)/book.log 2>&1 || { cat $(DEMO)/book.log; exit 1; }
	@echo "Open $(FRONT_PAGE)"

## book: build the book from the notebooks' stored outputs; any warning is an error
book: $(INSTALLED) vendor
	$(BUILD_BOOK) --all --warningiserror --keep-going

## notebooks: execute every notebook in place through papermill, then build the book
notebooks: $(INSTALLED)
	$(BIN)/python -m clnb.book.execute $(sort $(wildcard notebooks/*.ipynb))
	$(BIN)/python -m clnb.book.front book/static/forgetting.png
	$(BIN)/python -m clnb.book.frontier book/static/frontier.png
	$(MAKE) book

## browser-test: open every page of the book in Chromium; needs npm and chromium
browser-test: book _vendor/embed.js
	$(BIN)/python -m pytest tests/book/in_browser.py

## integration-test: run the book's commands, its playground, and the photos chapter from a fresh install
integration-test: $(INSTALLED)
	$(BIN)/python -m pytest tests/book/as_a_reader.py

## lab: open the chapters in JupyterLab, with the solutions folded
lab: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[lab]"
	$(BIN)/jupyter lab notebooks/01_quick_start.ipynb

## address: copy the repository's address from _config.yml into every install command
address: $(INSTALLED)
	$(BIN)/python book/address.py

vendor:
	@$(MAKE) --no-print-directory -s _vendor/embed.js 2> /dev/null || \
		echo "npm is missing or failed, so the book will load its maths and widgets from the web."

# embed.js arrives last, so that a broken download leaves nothing that counts as done.
_vendor/embed.js:
	rm -rf _vendor _build/npm && mkdir -p _build/npm
	cd _build/npm && npm pack -s mathjax@3.2.2 @jupyter-widgets/html-manager@1.0.15 > /dev/null \
		&& for archive in *.tgz; do tar xzf $$archive || exit 1; done
	mkdir _vendor
	cp _build/npm/package/es5/tex-svg-full.js _build/npm/package/dist/*.woff2 _vendor
	mv _build/npm/package/dist/embed.js _vendor
	rm -rf _build/npm
