//! What can be put to the judge.

/// Evidence of one kind. Each kind is judged in a file of its own, beside this one.
pub trait Question {
    type Answer;

    /// Outside the judge, call [`judge`](crate::judge()).
    fn answer(self) -> Self::Answer;
}
