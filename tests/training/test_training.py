# ruff: noqa: E402
import contextlib
import multiprocessing

import numpy as np
import pytest
import soundfile
from scenes import RATE, quality, talker

torch = pytest.importorskip("torch")

from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.pipeline.suppression.weights import NAMES, load_weights, widened
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.training import examples, loss
from robaudio.training.checkpoints import checkpoint_path
from robaudio.training.corpus import audio_files, load_corpora
from robaudio.training.model import Model
from robaudio.training.noises import Noises
from robaudio.training.optimiser import Soap
from robaudio.training.scenes import Aim, random_scene
from robaudio.training.setups import Setup, random_setup, robot_positions
from robaudio.training.stage import Stage
from robaudio.training.trainer import Plan, Trainer

SQUARE = np.array([[0, 0], [0.05, 0], [0.05, 0.05], [0, 0.05]])


@pytest.fixture(scope="module")
def noise_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    soundfile.write(folder / "Fan.WAV", talker().noise, RATE)
    return folder


@pytest.fixture(scope="module")
def corpora(noise_folder):
    return load_corpora([SHIPPED_SPEECH], audio_files([noise_folder]), Settings(), lambda: None)


def shipped_model():
    model = Model()
    model.load(load_weights(None))
    return model


@torch.no_grad()
def filtered(model, example):
    """The output, the probability of speech, the spectra and the labels, for each frame."""
    inputs, spectra, labels = examples.split(torch.from_numpy(example)[:, None])
    terms, logits, _ = model(inputs, model.initial_state(1))
    return (
        loss.apply_filter(terms, spectra)[:, 0],
        logits[:, 0].sigmoid(),
        spectra[:, 0],
        labels[:, 0],
    )


@pytest.mark.parametrize("positions", [SQUARE, SQUARE[:2]], ids=["ring", "pair"])
def test_the_kernels_compute_what_torch_does(corpora, positions):
    """In every slot, and through the moment at which a talker's slot takes over the state."""
    model, rng, setup = shipped_model(), np.random.default_rng(3), Setup(positions, positions)
    assert sorted(model.export()) == sorted(NAMES)
    scene = random_scene(Stage(rng, setup), corpora[0], 200, "several")
    scene.aims[:] = [Aim(70, np.full(200, 40, np.float32), None)]
    everyone, steered = examples.Run(rng, setup, load_weights(None), imitates=True).hear(scene)
    assert np.array_equal(everyone[:70], steered[:70])
    assert not np.allclose(everyone[70], steered[70])
    for example in everyone, steered:
        output, probability, spectra, labels = filtered(model, example)
        kernels_output = spectra[:, examples.TARGET]
        # The kernels round the wide layers' weights to 8 bits.
        assert (output - kernels_output).norm() < 1e-2 * kernels_output.norm()
        assert (probability - labels[:, 0]).abs().max() < 2e-2


def test_examples_hold_what_the_shipped_network_can_clean(corpora):
    rng, model, gains = np.random.default_rng(0), shipped_model(), []
    for _ in range(6):
        for example in examples.random_examples(rng, corpora[0], load_weights(None), None):
            output, _, spectra, _ = filtered(model, example)
            after, before = (
                (each - spectra[:, examples.TARGET]).square().sum()
                for each in (output, spectra[:, examples.BEAM])
            )
            gains.append(10 * np.log10(float(before / after)))
    assert np.median(gains) > 3


def test_the_optimiser_beats_adam_on_an_ill_conditioned_problem():
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12))[0] * torch.logspace(0, -1.5, 12)
    wanted, (ours, adams) = torch.randn(5, 12), torch.zeros(2, 5, 12).unbind()
    soap = Soap([ours.requires_grad_()])
    adam = torch.optim.Adam([adams.requires_grad_()], betas=(0.95, 0.99))
    for step in range(300):
        inputs, rate = mixing @ torch.randn(12, 64), 0.1 * (1 - step / 300)
        for weights in ours, adams:
            weights.grad = None
            ((weights - wanted) @ inputs).square().mean().backward()
        soap.update([ours.grad], rate)
        if step % 20 == 0:
            soap.refresh()
        adam.param_groups[0]["lr"] = rate
        adam.step()
    assert (ours - wanted).norm() < 0.7 * (adams - wanted).norm()


def test_no_speaker_is_on_both_sides_of_the_split(tmp_path, noise_folder):
    for speaker in range(20):
        for example in range(2):
            sound = np.random.default_rng(example).uniform(-0.5, 0.5, 2000 + speaker)
            soundfile.write(tmp_path / f"s{speaker}-{example}.flac", sound, RATE)
    parts = load_corpora(audio_files([tmp_path]), audio_files([noise_folder]), None, lambda: None)
    training, validation = ({len(each) for each in part.speech.recordings} for part in parts)
    assert (len(training), len(validation), len(training | validation)) == (18, 2, 20)


def test_an_interrupted_run_resumes_and_only_with_the_same_options(tmp_path, corpora):
    plan, output = Plan(5, "default", uses_ica=False), tmp_path / "weights.npz"
    trainer = Trainer(plan, output)
    with contextlib.closing(trainer.run(corpora, n_workers=2)) as steps:
        next(steps)
    assert not multiprocessing.active_children()
    trainer.save(loss=1.0)
    resumed = Trainer(plan, output)
    assert resumed.progress == trainer.progress
    torch.testing.assert_close(resumed.learner.state_dict(), trainer.learner.state_dict())
    assert not load_weights(output)["encode"][16:28].any(), "the ICA's inputs stay hidden"
    assert load_weights(output)["start_odds"] == load_weights(None)["start_odds"]
    with pytest.raises(ValueError, match="other options"):
        Trainer(Plan(0.5), output)


def write_version_1(path, plan):
    """As released, with random values: 64 inputs and 24 outputs, and a spacing in the plan."""
    model = Model()
    model.encode, model.output = torch.nn.Linear(64, 48, bias=False), torch.nn.Linear(48, 24)
    moments = {}
    for index, parameter in enumerate(model.parameters()):
        mean = torch.randn_like(parameter).reshape(len(parameter), -1)
        sides = {s: n for s, n in enumerate(mean.shape) if min(mean.shape) > 1 and n <= 256}
        bases = {side: torch.linalg.qr(torch.randn(n, n))[0] for side, n in sides.items()}
        covariances = {side: torch.eye(n) for side, n in sides.items()}
        moments[index] = {"count": 184, "mean": mean, "square": mean**2, "bases": bases}
        moments[index]["covariances"] = covariances
    progress = {"steps": 184, "seconds": 60.0, "best_loss": -2.2}
    saved = {"version": 1, "features": 1, "plan": plan, "progress": progress}
    saved |= {"model": model.state_dict(), "averaged": model.state_dict()}
    torch.save({**saved, "optimiser": {"state": moments}}, path)
    return model, moments


def test_a_checkpoint_of_version_1_resumes_whole(tmp_path):
    output = tmp_path / "tuned.npz"
    plan = {"minutes": 1.5, "start_from": "default", "spacing": 0.04, "uses_ica": True, "seed": 0}
    old, moments = write_version_1(checkpoint_path(output), plan)
    trainer = Trainer(Plan(1.5, "default", robot_positions(Settings(spacing=0.04))), output)
    assert (trainer.progress.steps, trainer.progress.seconds) == (184, 60)
    for model in trainer.learner.model, trainer.learner.averaged:
        assert all(np.array_equal(model.export()[n], widened(old.export())[n]) for n in NAMES)
    for index, new in enumerate(trainer.learner.optimiser.moments):
        mean = moments[index]["mean"]
        assert torch.equal(new.mean[: len(mean), : mean.shape[1]], mean)
        for side, basis in moments[index]["bases"].items():
            grown = new.get_buffer(f"bases{side}")
            assert torch.equal(grown[: len(basis), : len(basis)], basis)
            assert torch.allclose(grown.T @ grown, torch.eye(len(grown)), atol=1e-4)
    with pytest.raises(ValueError, match="other options"):
        Trainer(Plan(1.5, "default", robot_positions(Settings())), output)


def test_tuning_to_an_array_uses_its_noise_as_each_microphone_recorded_it(tmp_path):
    settings, rng = Settings(array="respeaker-usb"), np.random.default_rng(0)
    levels = np.array([0, 1, 2, 3, 4, 0]) / 40
    soundfile.write(tmp_path / "fan.wav", rng.standard_normal((RATE, 6)) * levels, RATE)
    corpus, _ = load_corpora([SHIPPED_SPEECH], [tmp_path / "fan.wav"], settings, lambda: None)
    setups = (random_setup(rng, robot_positions(settings)) for _ in range(20))
    setup = next(each for each in setups if each.own_noise)
    microphones = settings.microphones(6)
    assert np.array_equal(setup.positions, microphones.positions)
    noise = Noises(Stage(rng, setup), corpus, RATE).background([])
    recorded = levels[list(microphones.channels)]
    assert noise.std(axis=0) == pytest.approx(recorded / recorded[0], rel=0.15)
    chain = examples.Run(rng, setup, load_weights(None)).chain
    assert np.allclose(chain.common.layout.places[:4], microphones.positions)


def test_tuning_writes_weights_that_work(tmp_path, noise_folder, capsys):
    output = tmp_path / "mine.npz"
    command = ["train", "--from", "default", "--noise", str(noise_folder), "-o", str(output)]
    assert main([*command, "--minutes", "0.02"]) == 0
    assert not checkpoint_path(output).exists()
    assert not np.array_equal(load_weights(output)["output"], load_weights(None)["output"])
    assert quality(talker(), weights=output) > quality(talker()) - 0.3
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--speech"),
        (["--improve", "default"], "--speech"),
        (["--from", "default"], "no audio"),
        (["--from", "default", "--improve", "default"], "either"),
    ],
)
def test_missing_material_gets_one_line(tmp_path, capsys, options, message):
    assert main(["train", "--noise", str(tmp_path), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
