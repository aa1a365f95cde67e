//! Judges actions by rules in Kiro's permission format.
