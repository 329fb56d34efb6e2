import importlib.util

if importlib.util.find_spec("qiskit_experiments") is None:
    collect_ignore_glob = ["test_*.py"]
