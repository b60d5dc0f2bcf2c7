pub static MESSAGES: &[crate::stacks::message::Message] = &[];
