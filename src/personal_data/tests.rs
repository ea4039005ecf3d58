//! Tests of personal data detection and masking.

use super::{CustomerCount, OutputFilter, RecordScan, customer::is_same_customer};
use crate::{
    features::{BoilerplateSet, TaskFragments},
    record::{LabelMap, Record, Step},
};

const QUESTION: &str = "The router drops the connection every hour.";
const REPLY: &str = "We have booked an engineer for you.";

fn build_record(task: &str, steps: &[Step]) -> Record {
    let fragments = TaskFragments::from_task(task, None);
    let matched = fragments.map(|it| it.select_text(task, &BoilerplateSet::default())).unwrap_or_default();
    let at = "2026-06-01T00:00:00Z".parse().unwrap();
    Record { id: "r".into(), task: task.into(), matched, actions: steps.to_vec(), at, ..Record::default() }
}

/// Returns `record` masked for `task`, assuming that each of its values occurs for `customers` customers.
fn mask_for(task: &str, mut record: Record, customers: usize) -> Record {
    let (count, own_keys) = (
        CustomerCount { customers, anonymous_records: 0 },
        RecordScan::from_record(&record).list_value_keys(),
    );
    let get_count = |key| if own_keys.contains(&key) { count } else { CustomerCount::default() };
    let filter = OutputFilter::new(&build_record(task, &[]), [&record], |keys| {
        Ok(keys.iter().copied().map(get_count).collect())
    });
    filter.unwrap().mask_record(&mut record);
    record
}

fn mask_task(task: &str) -> String {
    mask_for("other", build_record(task, &[Step::new(REPLY)]), 1).task
}

fn mask_action(action: &str) -> String {
    mask_for("other", build_record(QUESTION, &[Step::new(action)]), 1).actions.remove(0).action
}

#[test]
fn formatted_values_get_typed_placeholders() {
    for (text, expected) in [
        ("Write to jo.d'arc+x@mail.example.com.", "Write to [e-mail]."),
        ("Write to josé (at) example (dot) org today.", "Write to [e-mail] today."),
        ("Ring +44 20 7946 0958 or (415) 555-0132.", "Ring [phone] or [phone]."),
        ("Zadzwoń: 501 234 567 albo 0471/556677.", "Zadzwoń: [phone] albo [phone]."),
        ("Pay NL91 ABNA 0417 1643 00 EUR today.", "Pay [iban] EUR today."),
        ("Pay nl91abna0417164300 or NL91 ABNA 0417 1643 01.", "Pay [iban] or [iban]."),
        ("Sono nata il 3 marzo 1981, grazie.", "Sono nata il [date-of-birth], grazie."),
        ("It is May 3rd, 1980 on my passport.", "It is [date-of-birth] on my passport."),
        (
            "My daughter was born 02.07.19 and needs a card.",
            "My daughter was born [date-of-birth] and needs a card.",
        ),
        ("Abito in Via dei Mille 4, 20129 Milano da ieri.", "Abito in [address] da ieri."),
        ("Stuur het naar Keizersgracht 12, 1015 CS Amsterdam.", "Stuur het naar [address]."),
        ("Ship to 1200 Cedar Hollow, Apt 4, Dayton, OH 45402 please.", "Ship to [address] please."),
        ("I moved to 7 Mill Lane last week.", "I moved to [address] last week."),
        ("It is about order 48213 and booking QX7KLM.", "It is about order [id] and booking [id]."),
    ] {
        assert_eq!(mask_task(text), expected);
    }
}

#[test]
fn names_are_found_by_position_and_masked_throughout_the_record() {
    for task in [
        format!("{QUESTION}\n\nMed vänliga hälsningar,\nYlva Sandqvist"),
        format!("{QUESTION}\n\nYlva Sandqvist\nHead of Purchasing"),
        format!("My name is Ylva Sandqvist. {QUESTION}"),
        format!("Olen Ylva Sandqvist ja reititin ei toimi. {QUESTION}"),
        format!("From: Ylva Sandqvist <y@example.org>\nSubject: Router\n\n{QUESTION}"),
    ] {
        let record = build_record(
            &task,
            &[Step::new("note: SANDQVIST called"), Step::new("A colleague will ring Ylva at noon.")],
        );
        let masked = format!("{:?}", mask_for("other", record, 1)).to_lowercase();
        assert!(!masked.contains("ylva") && !masked.contains("sandqvist"), "{masked}");
    }
    for (reply, expected) in [
        ("Hyvä Ylva Sandqvist,\n\nSe on korjattu.", "Hyvä [name],\n\nSe on korjattu."),
        ("Hello Ylva, the line has been reset.", "Hello [name], the line has been reset."),
        (
            "Thanks for waiting, Ylva. The line has been reset.",
            "Thanks for waiting, [name]. The line has been reset.",
        ),
        ("We have written to Dr. van der Berg about it.", "We have written to Dr. van der [name] about it."),
        ("山田様\n\n回線を再起動しました。", "[name]様\n\n回線を再起動しました。"),
    ] {
        assert_eq!(mask_action(reply), expected);
    }
}

#[test]
fn fields_of_tool_results_and_answers_in_a_chat_are_masked() {
    let profile = r#"{"givenName": "Ylva", "birth_date": "2015-02-01", "street": "Lilla Torg 3", "userId": "u-99812", "plan": "Fibre Max"}"#;
    let steps = [
        Step::with_observation("get_profile({})", profile),
        Step::with_observation("Could I have your full name, please?", "sure, bo lindqvist"),
        Step::new("I have told Lindqvist the plan."),
    ];
    let masked = mask_for("other", build_record(QUESTION, &steps), 1).actions;
    let expected = r#"{"givenName": "[name]", "birth_date": "[date-of-birth]", "street": "[address]", "userId": "[id]", "plan": "Fibre Max"}"#;
    assert_eq!(masked[0].observation.as_deref(), Some(expected));
    assert_eq!(
        (masked[1].observation.as_deref(), &*masked[2].action),
        (Some("sure, [name]"), "I have told [name] the plan.")
    );
}

#[test]
fn rare_words_and_codes_are_masked_without_a_known_cue() {
    for (text, expected) in [
        ("hey its tavish mcquarrie, the router is down", "hey its [name], the router is down"),
        ("It is for my son Mateo, born june 4th 2016.", "It is for my son [name], born [date-of-birth]."),
        ("tegan wojcik", "[name]"),
        ("MY NAME IS TAVISH MCQUARRIE AND IT IS DOWN", "MY NAME IS [name] AND IT IS DOWN"),
        ("It was Ottoline Vasquez who paid by Revolut.", "It was [name] who paid by Revolut."),
        ("Ονομάζομαι Ελένη Βασιλείου και μένω εδώ.", "[name] και μένω εδώ."),
        ("Asun osoitteessa Hämeentie 31 nykyään.", "Asun osoitteessa [address] nykyään."),
        ("我叫李明华，地址：上海市浦东新区世纪大道100号。", "我叫[name]，地址：[address]。"),
        ("The plate is LD62 XKP, and the NIF 51234876T.", "The plate is [id], and the NIF [id]."),
        ("Find me as @tavishmq or tavish_88 there.", "Find me as @[id] or [id] there."),
    ] {
        assert_eq!(mask_task(text), expected);
    }
    assert_eq!(
        mask_action("The refund was issued to Anouk Dumas today."),
        "The refund was issued to [name] today."
    );
    for text in [
        "My Sony WH-1000XM5 and Apple Watch Ultra gave error 2147942405 on Thursday.",
        "I paid 1 299 000 IDR and €12345 for 128GB on 03.05.2026, between the 7th-19th.",
    ] {
        assert_eq!(mask_task(text), text);
    }
}

#[test]
fn tool_results_are_masked_in_any_format_and_without_a_customer_tag() {
    for (result, expected) in [
        (
            r#"{"guest": "Anouk Dumas", "plan": "Team Annual"}"#,
            r#"{"guest": "[name]", "plan": "Team Annual"}"#,
        ),
        ("<Nm>Anouk Dumas</Nm><Mob>0871234567</Mob>", "<Nm>[name]</Nm><Mob>[phone]</Mob>"),
        (
            "fname | tier | dob\n------+---\nAnouk | Gold | 2018-02-17",
            "fname | tier | dob\n------+---\n[name] | Gold | [date-of-birth]",
        ),
        ("name,street\nAnouk Dumas,Lilla Torg 3", "name,street\n[name],[address]"),
        ("Author: Anouk Dumas <ad@example.org>\n\nFix Login", "Author: [name] <[e-mail]>\n\nFix Login"),
    ] {
        let masked =
            mask_for("other", build_record("Look it up", &[Step::with_observation("look_up()", result)]), 1);
        assert_eq!(masked.actions[0].observation.as_deref(), Some(expected));
    }
}

#[test]
fn name_does_not_mask_the_same_word_in_ordinary_use() {
    let reply = "Dear Mr May,\n\nThe offer ends on 31 May 2027. Will that work for you?";
    let record = build_record(&format!("{QUESTION}\n\nRegards,\nWill May"), &[Step::new(reply)]);
    assert_eq!(mask_for("other", record, 1).actions[0].action, reply.replace("Mr May", "Mr [name]"));
}

#[test]
fn tags_exempt_a_record_only_if_they_identify_one_customer() {
    let parse_tags = |text: &str| -> LabelMap {
        text.split(' ')
            .filter_map(|tag| tag.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    };
    for (tags, other_tags, expected) in [
        ("customer=c17", "customer=C17 user=ann", true),
        ("email=ylva@example.org", "email=ylva@example.org", true),
        ("customer=Guest", "customer=guest", false),
        ("user=anonymous", "user=anonymous", false),
        ("user_id=0", "user_id=0", false),
        ("email=no-reply@example.org", "email=no-reply@example.org", false),
        ("name=Ylva", "name=Ylva", false),
        ("customer=c17 email=ylva@example.org", "customer=c17 email=bo@example.org", false),
    ] {
        assert_eq!(is_same_customer(&parse_tags(tags), &parse_tags(other_tags)), expected, "{tags}");
    }
}

#[test]
fn products_amounts_commands_and_recent_dates_are_not_masked() {
    for text in [
        "We will send the Fritz Box Cable or the Netgear Orbi instead.",
        "The fee is 1 250 000 kr, or 12.50 EUR a month from 1 March 2026.",
        "Contracts signed before 1 January 2005 are unlocked in Active Directory.",
        "Open Settings, then choose Network, Advanced, Reset.",
        "Error 0x80070005 clears with version 10.0.19045 at 192.168.178.1 on port 8443.",
        "git clone git@example.com:a/b.git && npm i left-pad@1.3.0",
        "cp logo@2x.png dist && systemctl start getty@tty1.service && convert -crop 100 200 1024",
        "scp a deploy@web1.example.com:/srv; psql postgres://app@db.internal; useradd --user 10001 app",
        "put mug 1 in/on shelf 2",
    ] {
        assert_eq!(mask_action(text), text);
    }
}

#[test]
fn value_in_task_or_shared_by_customers_is_not_masked() {
    let record =
        build_record(QUESTION, &[Step::new("Dear Ylva,\n\nPost it to 8 Canal Street, Derby DE1 3AB.")]);
    let get_reply = |task, customers| mask_for(task, record.clone(), customers).actions.remove(0).action;
    assert_eq!(get_reply("other", 2), "Dear [name],\n\nPost it to [address].");
    assert_eq!(get_reply("other", 3), "Dear [name],\n\nPost it to 8 Canal Street, Derby DE1 3AB.");
    assert_eq!(get_reply("This is Ylva again", 1), "Dear Ylva,\n\nPost it to [address].");
}

#[test]
fn contact_that_the_customer_gave_is_no_evidence_that_it_is_shared() {
    let reply = [Step::new("We will ring you on 020 7946 0958 today.")];
    let count_keys = |task| RecordScan::from_record(&build_record(task, &reply)).list_value_keys().len();
    assert_eq!((count_keys(QUESTION), count_keys("My number is 020 7946 0958.")), (1, 0));
}

#[test]
fn scanning_arbitrary_token_sequences_does_not_panic() {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
    let pieces: Vec<_> = "Dear|Mr|Ann|Lee|van|name|is|phone|address|first_name|dob|order|12|1979|50674|LS6|2QT|DE89|rue|Road|é|様|年|日|J| | | |, |. |: |\n|\n\n|\"|\\n|+|(|)|@|x.org|=|--|>|<|,|\t|@|its|Tavish|your|?|고객님".split('|').collect();
    let mut rng = StdRng::seed_from_u64(7);
    for _ in 0..3000 {
        let text: String = (0..rng.random_range(1..30)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        let masked = mask_for(
            "other",
            build_record(&text, &[Step::with_observation(&*text, &*text), Step::new(REPLY)]),
            1,
        );
        assert_eq!(masked.actions.len(), 2, "{text:?}");
    }
}
