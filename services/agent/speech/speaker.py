"""The program in the sandbox that speaks its input with the voice in a folder, and writes Ogg Opus."""

import io
import subprocess
import sys
from pathlib import Path

import av

# Piper is under the GPL, so it runs as a program of its own, and is never imported.
_PIPER = (sys.executable, "-P", "-S", "-m", "piper", "--sentence-silence", "0.2", "--output-file", "spoken.wav")


def main() -> None:
    if subprocess.run([*_PIPER, "--model", min(Path(sys.argv[1]).glob("*.onnx"))], stdout=sys.stderr).returncode:
        raise SystemExit(1)  # its last line says why
    with av.open("spoken.wav") as spoken, av.open(encoded := io.BytesIO(), "w", "ogg") as ogg:
        sound = ogg.add_stream("libopus", 48_000, layout="mono", bit_rate=32_000)
        for frame in (*spoken.decode(audio=0), None):
            ogg.mux(sound.encode(frame))
    sys.stdout.buffer.write(encoded.getvalue())


if __name__ == "__main__":
    main()
