//! Detects greetings and confirmations, which state no task. Stored as tasks, they would match every similar
//! message. The word lists are English.

/// A message of this length or more is never small talk.
const MAX_SMALL_TALK_BYTES: usize = 80;

const GREETING_WORDS: &str = "hi hello hey hiya hola hallo bonjour greetings good morning afternoon \
                              evening there all team how are you is anyone here i m d need want would like \
                              some a your little help assistance support me please can could have got quick \
                              question problem thanks thank";
const CONFIRMATION_WORDS: &str = "yes y yep yeah ok okay sure fine please go ahead on do it that continue \
                                  proceed carry keep going sounds looks good great lgtm thanks thank you \
                                  right let s and then now";

fn has_only_words_from(vocabulary: &str, text: &str) -> bool {
    let words = || text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    text.len() < MAX_SMALL_TALK_BYTES
        && words().all(|word| vocabulary.split(' ').any(|entry| entry.eq_ignore_ascii_case(word)))
}

/// Returns true if `text` is only a greeting or an unspecific request for help, or has no words.
pub(super) fn is_greeting(text: &str) -> bool {
    has_only_words_from(GREETING_WORDS, text)
}

/// Returns true if `text` only tells the agent to continue its current task.
pub(crate) fn is_confirmation(text: &str) -> bool {
    has_only_words_from(CONFIRMATION_WORDS, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_talk_excludes_messages_with_subject() {
        assert!(
            ["Hello! 👋", "hi there, how are you?", "Hi, I need some help", ""].into_iter().all(is_greeting)
        );
        assert!(["yes please", "OK, do it.", "go ahead"].into_iter().all(is_confirmation));
        for task in ["Hi, I need a refund", "Help with order 7", "yes, and add a test", "请帮我退款"] {
            assert!(!is_greeting(task) && !is_confirmation(task), "{task}");
        }
    }
}
