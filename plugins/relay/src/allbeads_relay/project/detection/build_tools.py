"""Detectors for Make, Go, Rust and Foundry, none of which needs an install step."""

import re

from allbeads_relay.project.detection.project_scan import ProjectScan


def detect_make(scan: ProjectScan) -> None:
    """Add a gate for the test target and for each check target of the top-level Makefile."""
    makefiles = [name for name in ("GNUmakefile", "makefile", "Makefile") if scan.has_file(".", name)]
    if not makefiles:
        return
    scan.toolchains.append("make")
    rules = re.findall(r"^(\w[\w ./-]*):(?!:*=)", scan.read_text(".", makefiles[0]), re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    test_target = next((target for target in ("test", "tests", "check") if target in targets), None)
    if test_target:
        scan.add_gate("tests", f"make-{test_target}", ".", "make", test_target)
    for target in ("check", "lint", "typecheck"):
        if target in targets and target != test_target:
            scan.add_gate("checks", f"make-{target}", ".", "make", target)


def detect_go(scan: ProjectScan) -> None:
    """Add `go test` and `go vet` for each module."""
    for directory in scan.find_directories("go.mod", include_nested=True):
        scan.toolchains.append("go")
        scan.add_gate("tests", "go-test", directory, "go", "test", "./...")
        scan.add_gate("checks", "go-vet", directory, "go", "vet", "./...")


def detect_rust(scan: ProjectScan) -> None:
    """Add `cargo test` for each workspace."""
    for directory in scan.find_directories("Cargo.toml"):
        scan.toolchains.append("rust")
        scan.add_gate("tests", "cargo-test", directory, "cargo", "test", "--workspace")


def detect_foundry(scan: ProjectScan) -> None:
    """Add `forge build` and `forge test` for each project."""
    for directory in scan.find_directories("foundry.toml", include_samples=True):
        scan.toolchains.append("foundry")
        for subcommand in ("build", "test"):
            scan.add_gate("solidity", f"forge-{subcommand}", directory, "forge", subcommand)
