//! The engine's behaviour, shown in the simulator.

mod seeds;
