"""Contacts, limits, equalities and friction, and the solver that balances them."""
