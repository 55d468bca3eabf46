# Earlier releases, built from the history, for the tests of what their users wrote and stored. Each
# package is in a folder of the virtual environment that is not on the path.

RELEASES := 0.1.0 0.2.0
commit_of_0.1.0 := 2c1cf25
commit_of_0.2.0 := a50313f

.PRECIOUS: build/release-%/.source
build/release-%/.source: | system-packages
	@mkdir -p $(@D)
	git archive $(commit_of_$*) | tar -x -C $(@D)
	@touch $@

$(VENV)/release-%/.ready: build/release-%/.source $(VENV)/.ready
	@echo "Installing release $* into $(@D)"
	@CFLAGS=-O0 $(VENV)/bin/pip install --quiet --no-deps --upgrade --target $(@D) ./$(<D)
	@touch $@

.PHONY: build-release

build-release: $(RELEASES:%=$(VENV)/release-%/.ready)
