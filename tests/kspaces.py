"""MRI scans of every kind, from the exact Fourier transform of blurred balls seen through smooth coils."""

from dataclasses import dataclass

import numpy as np
from scipy.special import j1, spherical_jn

from tests.scans import CALIBRATION_AND_IMAGING, REVERSE, Raw, make_rows, rms

PHASE_CORRECTION = 1 << 23

# Value, then x, y, z and radius in mm.
BALLS = ((1, 2, -1, 0, 44), (0.6, 18, -12, 6, 11), (-0.7, -20, 10, -4, 14), (0.2, 5, 28, 0, 7))


@dataclass
class Subject:
    balls: tuple = BALLS
    coils: int = 8
    solid: bool = False  # otherwise discs
    blur: float = 1.6
    phase: float = 0

    def transform(self, k):
        frequency, total = np.linalg.norm(k, axis=-1) + 1e-9, 0
        for value, *centre, radius in self.balls:
            t = 2 * np.pi * radius * frequency
            shape = 4 * radius**3 * spherical_jn(1, t) / t if self.solid else 2 * radius**2 * j1(t) / t
            total = total + value * np.pi * shape * np.exp(-2j * np.pi * (k @ np.array(centre, float)))
        return total * np.exp(1j * self.phase - 2 * (np.pi * self.blur * frequency) ** 2)

    def signal(self, k):
        """[coils, ...] at k[..., 3] in cycles a mm. A coil is a few plane waves, each of which shifts k-space."""
        waves = np.concatenate([np.zeros((1, 3)), *[[a, -a] for a in np.eye(3)[: 2 + self.solid]]]) / 220
        angle = 2 * np.pi * np.arange(self.coils) / self.coils
        places = 60 * np.stack([np.cos(angle), np.sin(angle), np.cos(3 * angle + 1)], 1)
        weights = np.exp(1j * angle[:, None] - 2j * np.pi * places @ waves.T) * np.where(waves.any(1), 0.45, 1)
        weights[:, 1::2] *= np.exp(0.5j * np.sin(2 * angle))[:, None]
        return np.tensordot(weights, [self.transform(k - wave) for wave in waves], 1)

    def kspace(self, size, fov):
        """[coils, z, y, x]"""
        axes = [(np.arange(n) - n // 2) / length for n, length in zip(size, fov, strict=True)]
        return self.signal(np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], -1))

    def image(self, size=(64, 64, 1), fov=(128, 128, 5)):
        return root_sum_of_squares(self.kspace(size, fov))


def root_sum_of_squares(kspace):
    return np.linalg.norm(np.fft.fftshift(np.fft.ifftn(kspace, axes=(1, 2, 3)), (1, 2, 3)), axis=0)


def error(image, truth):
    """Normalised, after one gain."""
    assert image.shape == truth.shape
    return rms(image * np.vdot(image, truth) / np.vdot(image, image) - truth) / rms(truth)


def tag(name, *content, **children):
    return f"<{name}>{''.join(map(str, content))}{''.join(tag(k, v) for k, v in children.items())}</{name}>"


def limit(name, low, high, centre=0):
    return tag(name, minimum=low, maximum=high, center=centre)


def space(name, size, fov):
    parts = zip(("matrixSize", "fieldOfView_mm"), (size, fov), strict=True)
    return tag(name, *(tag(part, **dict(zip("xyz", values, strict=True))) for part, values in parts))


def encoding(size=(64, 64, 1), fov=(128, 128, 5), recon=None, limits="", trajectory="cartesian", more=""):
    spaces = space("encodedSpace", size, fov) + space("reconSpace", *(recon or (size, fov)))
    return tag("encoding", spaces, tag("encodingLimits", limits), tag("trajectory", trajectory), more)


def header(*parts):
    return f'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{"".join(parts)}</ismrmrdHeader>'


def parameters(identifier, **values):
    items = (f"<userParameterDouble>{tag('name', k)}{tag('value', v)}</userParameterDouble>" for k, v in values.items())
    return tag("trajectoryDescription", tag("identifier", identifier), *items)


def noisy(samples, level, seed=0):
    noise = np.random.default_rng(seed).normal(size=(*samples.shape, 2)) @ [1, 1j]
    return samples + level * rms(np.abs(samples)) * noise


def lattice(size, strides=(1, 1), centre=(16, 12), shear=0):
    """Masks [z, y] of the lines on the lattice, and of the calibration region."""
    z, y = np.mgrid[: size[2], : size[1]] - np.array([size[2] // 2, size[1] // 2])[:, None, None]
    regular = (z % strides[1] == 0) & ((y + shear * (z // strides[1])) % strides[0] == 0)
    return regular, (np.abs(y + 0.5) < centre[0] / 2) & (np.abs(z + 0.5) < centre[1] / 2)


def line_rows(kspace, mask=None, flags=0, **counters):
    z, y = np.nonzero(np.ones(kspace.shape[1:3]) if mask is None else mask)
    rows = make_rows(kspace[:, z, y].swapaxes(0, 1), steps=y, flags=flags)
    rows["head"]["idx"]["kspace_encode_step_2"] = z
    for name, value in counters.items():
        rows["head"]["idx"][name] = value
    return rows


def cartesian(subject=None, size=(64, 64, 1), fov=(128, 128, 5), strides=(1, 1), shear=0, noise=1e-3, **options):
    regular, centre = lattice(size, strides, shear=shear)
    rows = line_rows(noisy((subject or Subject()).kspace(size, fov), noise), regular | centre)
    rows["head"]["flags"] = centre[regular | centre] * CALIBRATION_AND_IMAGING * (strides != (1, 1))
    return Raw(header(encoding(size, fov, **options)), rows)


def partial(lines=slice(16, 64), samples=slice(0, 64), stated_centre=None, stride=1, noise=1e-3):
    regular, centre = lattice((64, 64, 1), (stride, 1))
    kspace = noisy(Subject(blur=0).kspace((64, 64, 1), (128, 128, 5)), noise)[:, :, lines, samples]
    rows = line_rows(kspace, (regular | centre)[:, lines])
    rows["head"]["center_sample"] = 32 - samples.start
    limits = limit("kspace_encoding_step_1", 0, kspace.shape[2] - 1, stated_centre or 32 - lines.start)
    return Raw(header(encoding(limits=limits)), rows)


def reverse(rows):
    for row in rows:
        samples = row["data"].view(np.complex64).reshape(row["head"]["active_channels"], -1)
        row["data"] = samples[:, ::-1].copy().view(np.float32).ravel()
    rows["head"]["flags"] |= REVERSE


def epi(subject=None, ramp=100, delay=0.4, offset=0.3):
    """64 x 64, oversampled twice. Lines that run backwards are `delay` samples late, and `offset` radians ahead."""
    flat, dwell, first = 400, 4, 0.2 * ramp
    count = round((flat + 2 * (ramp - first)) / dwell)
    fine = np.linspace(0, flat + 2 * ramp, 100001)
    area = np.cumsum(np.minimum(1, np.minimum(fine, fine[-1] - fine) / max(ramp, 1e-9)))
    kx = np.interp(first + dwell * (np.arange(count) + 0.5), fine, area - area[-1] / 2)
    kx = kx / kx[-1] * 0.25 * (1 - 1 / 128) if ramp else (np.arange(count := 128) - 64) / 256
    steps, backwards = np.r_[32, 32, 32, :64], np.r_[0, 1, 0, np.arange(64) % 2].astype(bool)
    k = np.zeros((len(steps), count, 3))
    k[..., 0], k[..., 1] = kx + (backwards[:, None] - 0.5) * delay / 256, (steps[:, None] - 32) / 128
    signal = (subject or Subject()).signal(k) * np.exp(1j * offset * backwards[:, None])
    rows = make_rows(noisy(signal, 1e-3).swapaxes(0, 1), steps=steps)
    rows["head"]["flags"][:3], rows["head"]["sample_time_us"] = PHASE_CORRECTION, dwell
    turned = rows[backwards]
    reverse(turned)
    rows[backwards] = turned
    timing = parameters("ConventionalEPI", rampUpTime=ramp, flatTopTime=flat, acqDelayTime=first, dwellTime=dwell)
    recon = ((64, 64, 1), (128, 128, 5))
    return Raw(header(encoding((128, 64, 1), (256, 128, 5), recon, trajectory="epi", more=timing)), rows)


def spokes(count, size=64, golden=False):
    """[readouts, samples] as complex numbers, in cycles a pixel."""
    angles = np.arange(count) * np.pi * ((np.sqrt(5) - 1) / 2 if golden else 1 / count)
    return np.exp(1j * angles)[:, None] * (np.arange(2 * size) - size) / (2 * size)


def spirals(arms=8, size=64):
    t = np.sqrt(np.linspace(0, 1, 3 * size**2 // arms))
    return 0.5 * t * np.exp(2j * np.pi * (0.55 * size / arms * t + np.arange(arms)[:, None] / arms))


def gridded(places, subject=None, size=64, unit=1, trajectory="radial", third=None, noise=1e-3, limits=""):
    k = np.stack([places.real, places.imag, 0 * places.real], -1)
    rows = make_rows(noisy((subject or Subject()).signal(k * size / 128), noise).swapaxes(0, 1), steps=range(len(k)))
    stored = k * unit
    stored[..., 2] = 0 if third is None else third
    for row, points in zip(rows, stored[..., : 2 + (third is not None)], strict=True):
        row["traj"], row["head"]["trajectory_dimensions"] = points.astype(np.float32).ravel(), points.shape[1]
    return Raw(header(encoding((size, size, 1), trajectory=trajectory, limits=limits)), rows)
