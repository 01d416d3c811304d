"""One run of gates through Qiskit's transpiler: routed along a line, then in the chip's gates."""

import rustworkx
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Qubit
from qiskit.circuit.library import RZGate
from qiskit.passmanager import ConditionalController, DoWhileController
from qiskit.transpiler import CouplingMap, PassManager, Target, generate_preset_pass_manager, passes

from twiqrnn_devices.errors import LimitError

ROUTING_TRIES = 8


def optimiser(target: Target | None) -> PassManager:
    """Turns a routed circuit into few of the target's gates; with none, into few for ideal Aer.

    The optimising passes are spelt out, since Qiskit changes those of its presets between releases.
    Other gates make other errors, and a model that was saved with a chip's noise would drift.
    """
    if target is None:
        return PassManager([passes.Optimize1qGatesDecomposition(["u"])])
    manager = generate_preset_pass_manager(
        optimization_level=2,
        target=target,
        initial_layout=list(range(target.num_qubits)),
        routing_method="none",
        seed_transpiler=0,
        qubits_initially_zero=False,
    )
    watch = [passes.Depth(), passes.FixedPoint("depth"), passes.Size(), passes.FixedPoint("size")]
    simplify = [
        passes.RemoveIdentityEquivalent(target=target),
        passes.Optimize1qGatesDecomposition(target=target),
        passes.CommutativeCancellation(target=target),
        passes.GatesInBasis(target=target),
        ConditionalController(
            manager.translation.to_flow_controller(),
            condition=lambda known: not known["all_gates_in_basis"],
        ),
    ]
    until_fixed = DoWhileController(
        [*simplify, *watch],
        do_while=lambda known: not (known["depth_fixed_point"] and known["size_fixed_point"]),
    )
    chip = {"basis_gates": list(target.operation_names), "target": target}
    merge = [passes.ConsolidateBlocks(**chip), passes.UnitarySynthesis(**chip)]
    manager.optimization = PassManager([*merge, *watch, until_fixed])
    return manager


def with_turns_merged(circuit: QuantumCircuit) -> list[CircuitInstruction]:
    """The instructions, with each RZ added to the one before it. Qiskit adds no open angles."""
    steps: list[CircuitInstruction] = []
    latest: dict[Qubit, int] = {}
    for step in circuit.data:
        before = latest.get(step.qubits[0]) if step.name == "rz" else None
        if before is not None and steps[before].name == "rz":
            steps[before] = step.replace(operation=RZGate(steps[before].params[0] + step.params[0]))
        else:
            latest |= dict.fromkeys(step.qubits, len(steps))
            steps.append(step)
    return steps


def route(circuit: QuantumCircuit, target: Target) -> tuple[QuantumCircuit, int]:
    """Bring the qubits of each gate together, then take every qubit back to its place."""
    edges = {qubits for qubits in target.qargs if qubits and len(qubits) == 2}
    edges |= {qubits[::-1] for qubits in edges}
    places = {
        tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        for step in circuit.data
        if len(step.qubits) > 1 and not step.is_directive()
    }
    if places <= edges:
        return circuit, 0
    coupling = CouplingMap()
    for qubit in range(circuit.num_qubits):
        coupling.add_physical_qubit(qubit)
    for edge in sorted(edges):
        coupling.add_edge(*edge)
    groups = rustworkx.weakly_connected_components(coupling.graph)
    if not all(any(group.issuperset(place) for group in groups) for place in places):
        raise LimitError(
            "qubits: a gate joins two that no chain of working couplers among them connects"
        )
    circuit = passes.Unroll3qOrMore()(circuit)
    tries = [_route_once(circuit, coupling, seed) for seed in range(ROUTING_TRIES)]
    best = min(tries, key=lambda routed: routed.count_ops().get("swap", 0))
    return best, best.count_ops().get("swap", 0) - circuit.count_ops().get("swap", 0)


def _route_once(circuit: QuantumCircuit, coupling: CouplingMap, seed: int) -> QuantumCircuit:
    router = generate_preset_pass_manager(
        optimization_level=1,
        coupling_map=coupling,
        initial_layout=list(range(circuit.num_qubits)),
        seed_transpiler=seed,
        qubits_initially_zero=False,
    )
    moved = router.run(circuit)
    routed = QuantumCircuit(circuit.num_qubits).compose(moved)
    homes = {now: home for home, now in enumerate(moved.layout.final_index_layout())}
    graph = coupling.graph.to_undirected(multigraph=False)
    for swap in rustworkx.graph_token_swapper(graph, homes, seed=seed):
        routed.swap(*swap)
    return routed
