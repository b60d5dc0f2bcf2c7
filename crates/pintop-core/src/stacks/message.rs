pub struct Message;
