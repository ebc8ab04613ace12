//! One interface to every agent.
