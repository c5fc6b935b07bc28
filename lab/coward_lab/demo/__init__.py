"""The demo: a real federation on scikit-learn's digits, in which one site turns attacker part-way."""
