PYTHON ?= python3
VENV ?= .venv
PEER ?= build/peer
PEER_PYTHON ?= python3.11
BIN := $(VENV)/bin

.PHONY: demo test lint bench weights data

demo: $(VENV)/.runtime
	$(BIN)/veinkit demo

test: $(VENV)/.development
	$(BIN)/pytest

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

data:
	@test -d "$(VEINKIT_DATA)/sdumla" -a -d "$(VEINKIT_DATA)/fv-usm" \
		|| { echo "Set VEINKIT_DATA to a directory that holds sdumla/ and fv-usm/." >&2; exit 2; }

bench: data $(VENV)/.development $(PEER)/.installed
	$(BIN)/python benchmarks/speed "$(VEINKIT_DATA)" --peer $(PEER)/bin/python --work build/bench

# The peer is under the GPL. It is only called, in an environment of its own, on the older Python that it needs.
$(PEER)/.installed:
	$(PEER_PYTHON) -m venv $(PEER)
	$(PEER)/bin/python -m pip install --quiet bob.bio.vein==5.0.1 scikit-learn==1.4.2
	touch $@

# Trains on synthetic fingers. The real ones in VEINKIT_DATA only calibrate the scores. The result has another
# extractor id, so it can ship only as a new generation. The seeds are the hardest of 48 synthetic sensors.
weights: data $(VENV)/.development
	$(BIN)/veinkit train default --out build/trained
	for seed in 123 135 136; do \
		$(BIN)/veinkit synth build/synthetic-$$seed --subjects 2000 --fingers 1 --captures 1 --seed $$seed \
			$$(test $$((seed % 4)) = 0 && echo --crop) || exit; \
	done
	$(BIN)/veinkit calibrate "$(VEINKIT_DATA)/sdumla" "$(VEINKIT_DATA)/fv-usm" build/synthetic-* --subjects odd \
		--method build/trained --out build/calibrated

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[cluster,postgres,serve,train,dev]'
	touch $@ $(VENV)/.runtime
