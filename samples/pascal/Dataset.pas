unit Dataset;

{$mode delphi}

interface

uses
  SysUtils, MainFrm;

var
  ParseCalls, Rejected: Integer;

{ The same items on every run, parsed from text in which every hundredth reading is damaged. }
function LoadDataset(Count: Integer): TItems;

implementation

function ParseReading(const Text: string): Integer;
begin
  try
    Result := StrToInt(Text);
  finally
    Inc(ParseCalls);
  end;
end;

function LoadDataset(Count: Integer): TItems;
var
  I: Integer;
  State: Int64;
  Text: string;
begin
  Result := nil;
  SetLength(Result, Count);
  State := 2024;
  for I := 0 to Count - 1 do
  begin
    State := (State * 1664525 + 1013904223) and $FFFFFFFF;
    Text := IntToStr(State shr 16);
    if I mod 100 = 99 then
      Text := Text + '?';
    try
      Result[I] := ParseReading(Text);
    except
      on EConvertError do
        Inc(Rejected);
    end;
  end;
end;

end.
