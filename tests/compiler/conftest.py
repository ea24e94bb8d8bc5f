from fgrad.compiler import backend

# These test the native compiler, which cannot even be imported without llvmlite.
collect_ignore_glob = [] if backend() == "native" else ["*.py"]
