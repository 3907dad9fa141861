# Everything is installed into $(VENV); only system packages go elsewhere.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LIVE_PACKAGES := libportaudio2
TEST_PACKAGES := $(LIVE_PACKAGES) pulseaudio pulseaudio-utils libasound2-plugins
PIPEWIRE_PACKAGES := pipewire pipewire-pulse wireplumber

.PHONY: demo test lint bench bench-quality docs

demo: $(VENV)/installed
	@sh .ci/system-packages "live audio" $(LIVE_PACKAGES)
	$(BIN)/robaudio demo --force

test: $(VENV)/installed-test
	@sh .ci/system-packages "the live tests" $(TEST_PACKAGES) $(PIPEWIRE_PACKAGES)
	@sh .ci/system-packages "the monitor's tests" chromium
	@$(MAKE) --silent $(VENV)/pipewire-alsa || echo "The tests on PipeWire will be skipped." >&2
	$(BIN)/robaudio compile
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadgroup $(PYTEST)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	@sh .ci/system-packages "the live benchmarks" $(TEST_PACKAGES)
	$(BIN)/python bench/api.py
	$(BIN)/python bench/command_line.py
	$(BIN)/python bench/separation_speed.py
	$(BIN)/python bench/live.py start cpu latency stalls --minutes 1
	$(BIN)/python bench/monitor.py

# make bench-quality SPEECH=folder NOISE=folder; it downloads two recognisers from Hugging Face.
# False starts are counted on MACHINES, a folder of noise without voices.
MACHINES ?= $(NOISE)
bench-quality: $(VENV)/installed-bench $(VENV)/installed-bench-quality
	$(BIN)/python bench/quality.py "$(SPEECH)" "$(NOISE)" --wer whisper wav2vec2
	$(BIN)/python bench/hearing.py "$(SPEECH)" "$(MACHINES)"
	$(BIN)/python bench/talkers.py "$(SPEECH)" "$(NOISE)"
	$(BIN)/python bench/noise_estimate.py "$(SPEECH)" "$(NOISE)"
	$(BIN)/python bench/parts.py "$(SPEECH)" "$(NOISE)"
	$(BIN)/python bench/echo.py "$(SPEECH)"

docs: $(VENV)/installed
	$(BIN)/python docs/make_settings.py > docs/settings.md

# Unpacked, because installing it would remove pulseaudio.
$(VENV)/pipewire-alsa:
	cd $(VENV) && apt-get -qq download pipewire-alsa 2>/dev/null
	dpkg -x $(VENV)/pipewire-alsa_*.deb $@ && rm $(VENV)/pipewire-alsa_*.deb

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "robaudio needs Python 3.10 or newer: make PYTHON=python3.10")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh .ci/system-packages "a virtual environment" python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/installed
