//! Sign and verify.
