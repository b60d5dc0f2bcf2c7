pub fn host() {}
pub fn guest() {}
