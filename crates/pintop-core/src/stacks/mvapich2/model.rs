pub static MODEL: crate::plan::Model = crate::plan::Model;
