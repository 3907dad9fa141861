# ruff: noqa: E402
import numpy as np
import pytest
import soundfile
from scenes import RATE, quality, talker

torch = pytest.importorskip("torch")

from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.frontend import FrontEnd
from robaudio.pipeline.suppression.features import CELL_OF_BIN
from robaudio.pipeline.suppression.weights import NAMES, load_weights
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.training import examples, loss
from robaudio.training.corpus import audio_files, load_corpora
from robaudio.training.model import Model
from robaudio.training.optimiser import Soap
from robaudio.training.trainer import Plan, Trainer, checkpoint_path


@pytest.fixture(scope="module")
def noise_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    soundfile.write(folder / "Fan.WAV", talker().noise, RATE)
    return folder


@pytest.fixture(scope="module")
def corpora(noise_folder):
    return load_corpora([SHIPPED_SPEECH], audio_files([noise_folder]), Settings(), lambda: None)


def test_the_kernels_compute_what_torch_does():
    model, front = Model(), FrontEnd(mode="listen")
    model.load(load_weights(None))
    assert sorted(model.export()) == sorted(NAMES)
    audio, state = talker(noise_azimuth=-40).mixture, model.initial_state(1)
    front.process(audio[:1])
    chain = front._chain
    for hop in range(150):
        null_weight = chain.beam.null_weight.copy()
        chunk = front.process(audio[max(1, 256 * hop) : 256 * (hop + 1)])
        with torch.no_grad():
            terms, logit, state = model(torch.tensor(chain.features.inputs)[None, None], state)
    assert chunk.speech_probability[0] == pytest.approx(logit.sigmoid().item(), abs=1e-3)
    beam = chain.beam
    signals = [beam.toward, beam.null, null_weight * beam.null, chain.ica.projected_noise]
    spectra = torch.view_as_real(torch.tensor(np.array(signals))).transpose(1, 2)
    real, imaginary = loss.apply_filter(terms[..., CELL_OF_BIN], spectra[None, None])[0, 0].numpy()
    assert abs(chain.speech[:256] - real - 1j * imaginary).max() < 2e-3 * abs(chain.speech).max()


def test_takes_hold_what_the_shipped_network_can_clean(corpora):
    rng, model, gains = np.random.default_rng(0), Model(), []
    model.load(load_weights(None))
    for _ in range(6):
        example = examples.random_example(rng, corpora[0], load_weights(None), None)
        inputs, spectra = (
            torch.tensor(a[:, None]).float() for a in (example.inputs, example.spectra)
        )
        with torch.no_grad():
            output = loss.apply_filter(model(inputs, model.initial_state(1))[0], spectra)
        errors = [
            (each - spectra[:, :, examples.TARGET]).square().sum()
            for each in (output, spectra[:, :, examples.BEAM])
        ]
        gains.append(10 * np.log10(float(errors[1] / errors[0])))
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
        soap.update(rate)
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
    plan, output = Plan(0.25, uses_ica=False), tmp_path / "weights.npz"
    trainer = Trainer(plan, output)
    steps = trainer.run(*corpora)
    next(steps)
    trainer._save(trainer._validate(corpora[1])["total"])
    resumed = Trainer(plan, output)
    assert resumed.progress == trainer.progress
    assert all(np.array_equal(resumed.model.export()[n], trainer.model.export()[n]) for n in NAMES)
    assert not load_weights(output)["encode"][16:28].any(), "the ICA's inputs stay hidden"
    with pytest.raises(ValueError, match="other options"):
        Trainer(Plan(0.5), output)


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
    ("options", "message"), [([], "--speech"), (["--from", "default"], "no audio")]
)
def test_missing_material_gets_one_line(tmp_path, capsys, options, message):
    assert main(["train", "--noise", str(tmp_path), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
