pub(crate) mod uverbs;
