//! Scores and chooses drivers and inputs from a control-flow graph and coverage sets.
