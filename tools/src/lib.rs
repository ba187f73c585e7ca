//! The tickwire command.
