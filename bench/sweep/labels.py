"""What a reader must know before trusting a time."""

from bench.sweep.workloads.workload import Report

CROWDED = "oversubscribed"
SOFTWARE_GPU = "software GPU"
MODELLED = "modelled NPU"
SIMULATED = "simulated"
FELL_BACK = "ran on CPU"
PARTLY_CPU = "partly on CPU"

MEANINGS = {
    CROWDED: "Its ranks × threads are more than the cores, so they took turns. "
    "The time says nothing about more boards.",
    SOFTWARE_GPU: "The shaders ran on the processor, in a software renderer. "
    "The time says nothing about a real GPU.",
    MODELLED: "No NPU ran. The time is the model's, for the operations placed on it, "
    "and leaves out the host's work and the messages.",
    SIMULATED: "The time comes from a simulation of boards and switches. The answer is real.",
    FELL_BACK: "The backend has none of this app's operations, so the processor did them all.",
    PARTLY_CPU: "The backend lacks some of this app's operations, which the processor did.",
}


def labels_of(report: Report, backend: str) -> list[str]:
    # The potentials serve the report of energy, which is not timed and is always the CPU's.
    devices = {device for name, device in report["ran_on"].items() if name != "potentials"}
    accelerated = backend not in ("cpu", "auto")
    holds = {
        SIMULATED: report.get("simulated"),
        MODELLED: report.get("modelled_us"),
        SOFTWARE_GPU: report.get("software_renderer") and any("gles" in d for d in devices),
        FELL_BACK: accelerated and devices <= {"cpu"},
        PARTLY_CPU: accelerated and "cpu" in devices and len(devices) > 1,
    }
    return [label for label, applies in holds.items() if applies]
