"""Save scikit-learn's bundled Wisconsin breast cancer table (Wolberg, Street and Mangasarian) as a CSV file."""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

bundle = load_breast_cancer(as_frame=True)
path = Path(sys.argv[1])
path.parent.mkdir(parents=True, exist_ok=True)
bundle.data.assign(diagnosis=bundle.target_names[bundle.target]).to_csv(path, index=False)
