"""Operators between a channel and the outcomes of pairs of a product input and a Pauli setting.

A channel is its Choi state ``UU† + floor·I/D``, in which ``U[i·d_out + o, k]`` is entry (o, i) of
Kraus operator k over √d_in. Its transfer matrix is ``T[Q, P] = tr(P E(Q)) / d_in``. The index of a
Pauli has the base-4 digit of `qstkit.kernels.pauli_codes` for each qubit, qubit 0 lowest. Input
states are given for each qubit and letter, and a row has one letter for each input qubit.
"""
