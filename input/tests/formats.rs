//! A small sample of each publisher's format, with what must be read from it.

use std::collections::BTreeSet;

use clap::Parser;
use driftline_input::{Item, TableOptions, read_document};
use driftline_operators::domain::Channel;
use driftline_operators::time::timestamp;
use driftline_pipelines::{battery, flight, tide};
use rand::{RngExt, SeedableRng};

const TIDE: &[Channel] = tide::PROFILE.channels;
const BATTERY: &[Channel] = battery::PROFILE.channels;
const FLIGHT: &[Channel] = flight::PROFILE.channels;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    tables: TableOptions,
}

/// Each row as its stream, its time and its values up to the last that is there, or else its line and problem.
fn read(
    name: &str,
    text: &[u8],
    channels: &'static [Channel],
    options: &TableOptions,
) -> Result<(Vec<String>, BTreeSet<String>), String> {
    let mut rows = Vec::new();
    let assumed = read_document(name, text, channels, options, |origin, _, item| {
        rows.push(match item {
            Item::Message => "message".into(),
            Item::BadRow(problem) => format!("line {}: {problem}", origin.position),
            Item::Row(row) => {
                assert!(!row.values.iter().any(|value| value.is_infinite()));
                let shown = |value: &f64| ((value * 1e4).round() / 1e4).to_string().replace("NaN", "_");
                let values = Vec::from_iter(row.values.iter().map(shown)).join(" ");
                format!("{} {} {values}", row.stream, timestamp(row.time)).trim_end_matches([' ', '_']).to_owned()
            }
        });
        Ok(())
    });
    assumed.map(|assumed| (rows, assumed)).map_err(|error| format!("{error:#}"))
}

struct Sample {
    name: &'static str,
    channels: &'static [Channel],
    options: &'static [&'static str],
    text: &'static str,
    rows: &'static [&'static str],
    /// A part of each assumption, in order.
    assumed: &'static [&'static str],
}

impl Sample {
    fn options(&self) -> TableOptions {
        Arguments::parse_from(["test"].iter().chain(self.options)).tables
    }
}

const GAUGE: Sample = Sample { name: "a.csv", channels: TIDE, options: &[], text: "", rows: &[], assumed: &[] };
const CELL: Sample = Sample { channels: BATTERY, ..GAUGE };
const SKY: Sample = Sample { channels: FLIGHT, ..GAUGE };

const SAMPLES: &[Sample] = &[
    Sample {
        text: "Date Time, Water Level, Sigma, O or I (for verified), F, R, L, Quality \n\
            2021-03-04 00:00,1.250,0.004,0,0,0,1,v\n\
            2021-03-04 00:06,,,1,1,1,0,p\n\
            Error: No data was found. Try another time.2021-03-04 00:12,-0.125,0.004,3,0,0,0,p\n",
        rows: &[
            "a 2021-03-04T00:00:00Z 1.25",
            "a 2021-03-04T00:06:00Z",
            "line 4: the publisher answered with an error: No data was found. Try another time.",
            "a 2021-03-04T00:12:00Z -0.125",
        ],
        assumed: &["`level` is in m", "UTC"],
        ..GAUGE
    },
    Sample {
        options: &["--unit=wind_speed=kn", "--time-zone=-05:00"],
        text: "Date Time, Speed, Direction, Direction, Gust, X, R \n2021-03-04 00:00,36.00,90.00,E,40.1,0,0\n",
        rows: &["a 2021-03-04T05:00:00Z _ 18.52 90"],
        ..GAUGE
    },
    Sample {
        text: "Date Time, Pressure, X, N, R \n2021-03-04 00:00,1002.5,0,0,0\n",
        rows: &["a 2021-03-04T00:00:00Z _ _ _ 1002.5"],
        assumed: &["UTC"],
        ..GAUGE
    },
    Sample {
        name: "CO-OPS_1234567_wl.csv",
        options: &["--time-zone=-05:00"],
        text: r#""Date","Time (GMT)","Predicted (ft)","Preliminary (ft)","Verified (ft)"
"2021/03/04","00:00","9","2","1"
"2021/03/04","01:00","9","10","-"
"2021/03/04","02:00","9","-","-""#,
        rows: &[
            "1234567 2021-03-04T00:00:00Z 0.3048",
            "1234567 2021-03-04T01:00:00Z 3.048",
            "1234567 2021-03-04T02:00:00Z",
        ],
        ..GAUGE
    },
    Sample {
        text: "Date,Time (GMT),Wind Speed (kn),Wind Dir (deg),Wind Gust (kn),Air Temp (°F),Baro (mb)\n\
            2021/03/04,00:00,18,270,20,50,998.5\n",
        rows: &["a 2021-03-04T00:00:00Z _ 9.26 270 998.5"],
        ..GAUGE
    },
    Sample {
        text: r#"{"metadata":{"id":"1234567","name":"A \"}\" Pier"}, "data": [
            {"t":"2021-03-04 00:00", "v":"1.250", "s":"0.010", "f":"0,0,0,0", "q":"v"},
            {"t":"2021-03-04 00:06", "v":"high", "s":"", "f":"0,0,0,0", "q":"p"},
            {"t":"2021-03-04 00:12", "v":"", "s":"", "f":"1,1,1,0", "q":"p"}]}
            {"error": {"message":"No data was found."}}"#,
        rows: &[
            "1234567 2021-03-04T00:00:00Z 1.25",
            "line 3: data[1]: `level`: \"high\" is not a number; leave it empty if the value is missing",
            "1234567 2021-03-04T00:12:00Z",
            "line 5: the publisher answered with an error: No data was found.",
        ],
        assumed: &["`level` is in m", "UTC"],
        ..GAUGE
    },
    Sample {
        options: &["--stream=pier"],
        text: r#"{"metadata":{"id":"1"},"data":[{"t":"2021-03-04 00:00","s":"5.5","d":"68.00","dr":"ENE","g":"7","f":"0,0"}]}
            {"metadata":{"id":"1"},"data":[{"t":"2021-03-04 00:06","v":"1013.2","f":"0,0,0"}]}"#,
        rows: &["pier 2021-03-04T00:00:00Z _ 5.5 68", "pier 2021-03-04T00:06:00Z _ _ _ 1013.2"],
        assumed: &["`wind_speed` is in m/s", "UTC"],
        ..GAUGE
    },
    Sample {
        text: "Port:              P999\n\
            Site:              Port Example\n\
            Contributor:       Someone, Somewhere\n\
            Parameter code:    ASLVBG02 = Surface elevation\n  \
            Cycle    Date      Time    ASLVBG02   Residual  \n \
            Number yyyy mm dd hh mi ssf         f          f \n     \
            1) 2021/03/04 00:00:00     2.500      0.100  \n     \
            2) 2021/03/04 00:15:00     7.125M     1.500M \n     \
            3) 2021/03/04 00:30:00   -99.000N   -99.000N \n     \
            4) 2021/03/04 00:45:00     0.100 \n     \
            5) 2021/03/04 01:00:00    -0.250T     0.100T \n\
            Site:              Elsewhere\n     \
            1) 2021/03/04 01:15:00     2.500      0.100  \n",
        rows: &[
            "Port Example 2021-03-04T00:00:00Z 2.5",
            "Port Example 2021-03-04T00:15:00Z 7.125",
            "Port Example 2021-03-04T00:30:00Z",
            "line 10: it has 4 cells, and the header 5",
            "Port Example 2021-03-04T01:00:00Z -0.25",
            "line 13: it is from another site than the first; give each site a file of its own",
        ],
        assumed: &["flagged M"],
        ..GAUGE
    },
    Sample {
        name: "abcd1h2021.txt.gz",
        options: &["--time-zone=-05:00"],
        text: "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS  TIDE\n\
            #yr  mo dy hr mn degT m/s  m/s     m   sec   sec degT   hPa  degC  degC  degC   mi    ft\n\
            2021 03 04 00 00  99  5.5  6.3  1.25  8.00  5.00 120  999.0  22.1 999.0  21.8 99.0 10.00\n\
            2021 03 04 00 10 999 99.0 99.0 99.00 99.00 99.00 999 9999.0  22.1 999.0  21.8 99.0 99.00\n\
            2021 03 04 00 20  5.5  6.3  1.25  8.00  5.00 120  999.0  22.1 999.0  21.8 99.0 10.00\n",
        rows: &[
            "abcd1 2021-03-04T00:00:00Z 3.048 5.5 99 999 1.25 8",
            "abcd1 2021-03-04T00:10:00Z",
            "line 5: it has 17 cells, and the header 18",
        ],
        ..GAUGE
    },
    Sample {
        name: "12345.txt",
        text: "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  WTMP  DEWP  VIS PTDY  TIDE\n\
            #yr  mo dy hr mn degT m/s  m/s     m   sec   sec degT   hPa  degC  degC  degC  nmi  hPa    ft\n\
            2021 03 04 00 20  30  3.0  4.0    MM    MM    MM  MM 1010.0  20.0    MM    MM   MM +0.5    MM\n\
            2021 03 04 00 10  MM   MM   MM    MM    MM    MM  MM 1011.0  20.0    MM    MM   MM   MM    MM\n\
            2021 03 04 00 00  10  1.0  2.0    MM    MM    MM  MM     MM  20.0    MM    MM   MM   MM    MM\n",
        rows: &[
            "12345 2021-03-04T00:00:00Z _ 1 10",
            "12345 2021-03-04T00:10:00Z _ _ _ 1011",
            "12345 2021-03-04T00:20:00Z _ 3 30 1010",
        ],
        assumed: &["newest row"],
        ..GAUGE
    },
    Sample {
        text: "YY MM DD hh WD   WSPD GST  WVHT  DPD   APD  MWD  BAR    ATMP  WTMP  DEWP  VIS\n\
            97 03 04 05 170  8.0  9.0 99.00 99.00 99.00 999 1011.5   8.0 999.0   6.0 99.0\n",
        rows: &["a 1997-03-04T05:00:00Z _ 8 170 1011.5"],
        ..GAUGE
    },
    Sample {
        name: "h007.csv",
        text: "1905,3,4,0,1250\n1905,3,4,1,-32767\n1905,13,4,2,1\n",
        rows: &[
            "007 1905-03-04T00:00:00Z 1.25",
            "007 1905-03-04T01:00:00Z",
            "line 3: cannot read the time \"1905 13 4 2\"",
        ],
        assumed: &["UHSLC"],
        ..GAUGE
    },
    Sample {
        text: "sea_level,time,latitude,station_name,uhslc_id\nmillimeters,UTC,degrees_north,,\n\
            1250,2021-03-04T01:59:59Z,1.5,\"Port, North\",7\nNaN,2021-03-04T03:00:00Z,2.5,Cape,8\n",
        rows: &["7 2021-03-04T02:00:00Z 1.25", "8 2021-03-04T03:00:00Z"],
        ..GAUGE
    },
    // Two rows in one second, and then a pause of two hours.
    Sample {
        text: "Data_Point,Test_Time,DateTime,Step_Time,Current,Voltage,Temperature\r\n\
            1,10,1614816000,,1.5,3.25,25\r\n2,10.25,1614816000,,-2,3.125,25\r\n3,15,1614823205,,0,3.2,\r\n",
        rows: &[
            "a 2021-03-04T00:00:00Z 3.25 1.5 25",
            "a 2021-03-04T00:00:00.25Z 3.125 -2 25",
            "a 2021-03-04T02:00:05.25Z 3.2 0",
        ],
        ..CELL
    },
    // The day comes first, as midnight shows.
    Sample {
        text: "Data Point,Date Time,Test Time (s),Current (mA),Voltage (V),Aux_Temperature_1 (\u{fffd}C)\n\
            1,\t04/03/2021 23:59:58.500,0,1500,3.25,25\n2,\t05/03/2021 00:00:03.500,5,1500,3.5,26\n",
        rows: &["a 2021-03-04T23:59:58.5Z 3.25 1.5 25", "a 2021-03-05T00:00:03.5Z 3.5 1.5 26"],
        assumed: &["UTC"],
        ..CELL
    },
    // The month comes first, and the clocks go back in the night.
    Sample {
        options: &["--time-zone=-07:00"],
        text: "Today's Date 11/08/2021  Date of Test:\t11/06/2021\t Filename:\tC:\\a, b.001\r\n\
            Rec#\tCyc#\tTest (Sec)\tAmps\tVolts\tState\tDPt Time\tVAR1\r\n\
            1\t0\t100.0\t2.0\t4.0\tC\t11/06/2021 23:59:50\tN/A\r\n\
            2\t0\t7300.0\t-1.0\t3.75\tD\t11/07/2021 01:59:50\tN/A\r\n\
            3\t0\t7330.5\t1.0\t3.5\tD\t11/07/2021 01:00:20\tN/A\r\n",
        rows: &["a 2021-11-07T06:59:50Z 4 2", "a 2021-11-07T08:59:50Z 3.75 -1", "a 2021-11-07T09:00:20.5Z 3.5 -1"],
        ..CELL
    },
    Sample {
        options: &["--column=temperature=Aux 2"],
        text: "Rec#\tTestTime\tmAmps\tVolts\tState\tDPt Time\tAux 2\n\
            1\t  0d 23:59:59.00\t0\t4.0\tR\t8/23/2021 6:04:18 PM\t21\n\
            2\t  1d 00:00:01.25\t500\t3.9\tD\t8/23/2021 6:04:20 PM\t22\n",
        rows: &["a 2021-08-23T18:04:18Z 4 0 21", "a 2021-08-23T18:04:20.25Z 3.9 -0.5 22"],
        assumed: &["\"Aux 2\" is `temperature`", "UTC"],
        ..CELL
    },
    Sample {
        text: "test_time_second,voltage_volt,current_ampere,temperature_t1_celsius,temperature_t2_celsius\n\
            0.010,3.75,-59.5,26.5,30\n",
        rows: &["a 1970-01-01T00:00:00.01Z 3.75 -59.5 26.5"],
        assumed: &["--test-start"],
        ..CELL
    },
    Sample {
        options: &["--test-start=2021-03-04T00:00Z"],
        text: "Test Time / s,Voltage / V,Current / A,Ambient Temperature / degC\n90,3.75,1,20\n",
        rows: &["a 2021-03-04T00:01:30Z 3.75 1"],
        ..CELL
    },
    Sample {
        text: "Test Time / s,Voltage / V,Current / A,Unix Time / s,Surface Temperature T1 / degC\n90,3.75,1,1614816000.5,31\n",
        rows: &["a 2021-03-04T00:00:00.5Z 3.75 1 31"],
        ..CELL
    },
    // The second snapshot has nothing new of the first aircraft.
    Sample {
        text: r#"{ "now" : 1614816060.0, "aircraft" : [
            {"hex":"a00001","alt_baro":10000,"alt_geom":10500,"gs":360,"track":90,"geom_rate":-600,"lat":50,"lon":4,"seen_pos":0.5,"seen":0.1},
            {"hex":"~00002","alt_baro":"ground","gs":0,"lat":51,"lon":5,"seen_pos":30,"seen":1},
            {"hex":"a00003","seen":1},
            {"alt_baro":1000}]}
            {"now":1614816061.0,"aircraft":[{"hex":"a00001","lat":50,"lon":4,"seen_pos":1.4,"seen":0.1},
            {"hex":"a00003","alt_baro":1000,"seen":0}]}"#,
        rows: &[
            "a00001 2021-03-04T00:00:59.5Z 50 4 3048 185.2 90 -3.048 3200.4 0 0",
            "~00002 2021-03-04T00:00:59Z 51 5 _ 0 _ _ _ 1 29",
            "line 5: aircraft[3]: missing field `hex`",
            "a00003 2021-03-04T00:01:01Z _ _ 304.8 _ _ _ _ 0",
        ],
        ..SKY
    },
    Sample {
        text: r#"{"icao":"a00001","timestamp":1614816000.25,"trace":[
            [0,50,4,"ground",9,180,1,null,null],
            [10.5,50.5,4,1000,180,90,0,600,{"flight":"X"},"adsb_icao",1250,640,170,0],
            [20,51,4,2500,null,null,8,null,null], [30,51]]}"#,
        rows: &[
            "a00001 2021-03-04T00:00:00.25Z 50 4 _ 4.63 180 _ _ 1",
            "a00001 2021-03-04T00:00:10.75Z 50.5 4 304.8 92.6 90 3.048 381 0",
            "a00001 2021-03-04T00:00:20.25Z 51 4 _ _ _ _ 762 0",
            "line 4: trace[3]: a point of a trace has at least 7 values, the last of them its flags",
        ],
        ..SKY
    },
    Sample {
        text: r#"{"time":1614816060,"states":[
            ["a00001","X1      ","A",1614816058,1614816059,4,50,3000,false,200,90,-2.5,null,3100,"1000",false,0],
            ["a00002","","B",1614816000,1614816059,5,51,null,true,0,null,null,null,null,null,false,0,3],
            ["a00003","","C",null,1614816057,null,null,9000,false,null,null,null,[1],null,null,false,0]]}
            {"time":1614816070,"states":null}"#,
        rows: &[
            "a00001 2021-03-04T00:00:58Z 50 4 3000 200 90 -2.5 3100 0 0",
            "a00002 2021-03-04T00:00:59Z 51 5 _ 0 _ _ _ 1 59",
            "a00003 2021-03-04T00:00:57Z _ _ 9000 _ _ _ _ 0",
        ],
        ..SKY
    },
    // The history repeats an aircraft that is no longer heard.
    Sample {
        text: "time,icao24,lat,lon,velocity,heading,vertrate,callsign,onground,alert,spi,squawk,baroaltitude,geoaltitude,\
            lastposupdate,lastcontact\n\
            1614816010,1e0001,50,4,200,90,-2.5,X1      ,False,False,False,1000,3000,3100,1614816009.25,1614816009.75\n\
            1614816020,1e0001,50,4,200,90,-2.5,X1      ,False,False,False,1000,3000,3100,1614816009.25,1614816009.75\n",
        rows: &["1e0001 2021-03-04T00:00:09.25Z 50 4 3000 200 90 -2.5 3100 0 0"],
        ..SKY
    },
    Sample {
        text: "time,level (m),pressure (hPa)\n2021-03-04T00:00Z,Bad,1000\n2021-03-04T00:06Z,(0.5),#N/A\nTotal:,0.5,1000\n",
        rows: &["a 2021-03-04T00:00:00Z _ _ _ 1000", "a 2021-03-04T00:06:00Z -0.5"],
        assumed: &["\"Bad\" is a missing value", "`total`"],
        ..GAUGE
    },
    Sample {
        text: "stream,time,level (m)\n\u{c5}l,2021-03-04T00:00Z,1\nA\u{30a}l,2021-03-04T00:06Z,2\n",
        rows: &["\u{c5}l 2021-03-04T00:00:00Z 1", "A\u{30a}l 2021-03-04T00:06:00Z 2"],
        assumed: &["are two streams"],
        ..GAUGE
    },
    Sample {
        text: "stream;time;level (m)\npier;2021-03-04T00:00Z;1.250\nquay;2021-03-04T00:00Z;2\nPIER.;2021-03-04T00:06Z;3\n",
        rows: &["pier 2021-03-04T00:00:00Z 1.25", "quay 2021-03-04T00:00:00Z 2", "PIER. 2021-03-04T00:06:00Z 3"],
        assumed: &["\"pier\" and \"PIER.\" are two streams", "\"1.250\" marks decimals"],
        ..GAUGE
    },
    Sample {
        text: "time;level (m)\n2021-03-04T00:00Z;1.250\n2021-03-04T00:06Z;0.125\n",
        rows: &["a 2021-03-04T00:00:00Z 1.25", "a 2021-03-04T00:06:00Z 0.125"],
        ..GAUGE
    },
];

#[test]
fn each_sample_gives_its_rows_and_says_what_was_assumed() {
    for sample in SAMPLES {
        let Sample { name, channels, text, .. } = *sample;
        let (rows, assumed) = read(name, text.as_bytes(), channels, &sample.options()).unwrap();
        assert_eq!(rows, sample.rows, "{text}");
        let is_expected = assumed.iter().zip(sample.assumed).all(|(said, part)| said.contains(part));
        assert!(is_expected && assumed.len() == sample.assumed.len(), "{text}\n{assumed:?}");
    }
}

#[test]
fn what_holds_no_readings_is_refused_with_its_cause() {
    let cases = [
        (TIDE, r#"{"error": {"message":"No data was found."}}"#, "error: No data was found."),
        (TIDE, "Error: No data was found.", "error: No data was found."),
        (TIDE, "Date Time, Speed, Direction, Direction, Gust, X, R \nError: No data was found.", "No data was found."),
        (TIDE, "Date Time, Speed, Direction, Bin \n2021-03-04 00:00,1,2,3", "no column for `level`"),
        (TIDE, r#"{"predictions":[{"t":"2021-03-04 00:00","v":"1"}]}"#, "not observations"),
        (TIDE, r#"{"metadata":{"id":"1"},"data":[{"t":"2021-03-04 00:00","v":"21.5","f":"0,0,0"}]}"#, "no water_level"),
        (TIDE, r#"{"metadata":{"id":"1"},"data":[{"t":"2021-03-04 00:00","v":"2"#, "cut short"),
        (TIDE, "Date,Time (LST/LDT),Preliminary (m),Verified (m)\n2021/03/04,00:00,1,1", "--time-zone"),
        (TIDE, r#"{"now":1,"aircraft":[]}"#, "from readsb, and holds no `level`"),
        (TIDE, "time;level (mm);latitude\n2021-03-04T00:00Z;1.250;50,5", "decimals or thousands"),
        (TIDE, "// A note\n{\"stream\": \"a\"}", "line 2 seems to be JSON"),
        (FLIGHT, r#"{"now":null,"aircraft":[]}"#, "its time is missing"),
        (FLIGHT, r#"{"status":404,"error":"Not Found"}"#, "error: Not Found"),
        (FLIGHT, "{\n\"stream\": \"a\"\n}", "one to a line"),
        (
            BATTERY,
            "Test (Sec)\tAmps\tVolts\tDPt Time\n0\t1\t4\t04/03/2021 10:00:00\n5\t1\t4\t04/03/2021 10:00:05",
            "--time-format '%d/%m/%Y %H:%M:%S%.f' or --time-format '%m/%d/%Y %H:%M:%S%.f'",
        ),
    ];
    for (channels, text, cause) in cases {
        let taken = |_, _: &[u8], _: Item| panic!("something was taken from {text}");
        let problem = read_document("a", text.as_bytes(), channels, &TableOptions::default(), taken).unwrap_err();
        assert!(format!("{problem:#}").contains(cause), "{text}\n{problem:#}");
    }
}

#[test]
fn messages_stay_messages_after_a_broken_one() {
    for first in [r#"{"data": 1}"#, r#"{"v": 1, "aud"#, r#"{"v":"#, r#"{"error": "x", "stream": "a"}"#] {
        let text = format!("{first}\n{{\"stream\": \"a\", \"readings\": []}}\n");
        assert_eq!(read("a", text.as_bytes(), TIDE, &TableOptions::default()).unwrap().0, ["message"; 2], "{first}");
    }
}

#[test]
fn only_a_file_that_runs_backwards_is_turned_round() {
    let rows = |seconds: &[i64]| {
        let row = |second| format!("s{},{},1\n", second % 300, timestamp(second * 1_000_000));
        let text: String = ["stream,time,level\n".into()].into_iter().chain(seconds.iter().copied().map(row)).collect();
        read("a", text.as_bytes(), TIDE, &TableOptions::default().with_stream("unused")).unwrap().0
    };
    let sorted = Vec::from_iter(0..3000);
    assert_eq!(rows(&Vec::from_iter((0..3000).rev())), rows(&sorted));
    let wild_first = rows(&[&[3_000_000, 300_000][..], &sorted].concat());
    assert!(wild_first[0].starts_with("s0 1970-02") && wild_first[2..] == rows(&sorted));
}

#[test]
fn mutated_samples_cause_no_panic() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let cases = std::env::var("DRIFTLINE_FUZZ_CASES").map_or(5_000, |cases| cases.parse().unwrap());
    let pieces =
        ["", "\n", "\"", "\\", ",", "\t", " ", "-", ":", "/", "{", "}", "[", "]", "9", "e99", "e308", "é", "null"];
    let options = Vec::from_iter(SAMPLES.iter().map(Sample::options));
    let mut readable = 0;
    for (sample, options) in SAMPLES.iter().zip(&options).cycle().take(cases) {
        let mut bytes = sample.text.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            let end = bytes.len().min(at + rng.random_range(0..4));
            bytes.splice(at..end, pieces[rng.random_range(0..pieces.len())].bytes());
        }
        readable += usize::from(read(sample.name, &bytes, sample.channels, options).is_ok());
    }
    assert!(readable > cases / 10 && readable < cases);
}
